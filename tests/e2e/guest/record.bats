#!/usr/bin/env bats
# Recordings of kernel stacks, and on a disk that fills up.
# shellcheck disable=SC2016,SC2154
load ../helpers

@test "a recording has the kernel's names, and gains its lines from -k" {
    "$STACKTAP" record __set_task_comm --stack kernel -n 1 -o out.data -- \
        sh -c 'echo renamed >/proc/self/comm'
    "$STACKTAP" report out.data -f json >bare
    assert_frames bare kernel __set_task_comm
    "$STACKTAP" report out.data -f json -k "$VMLINUX" >reported
    "$STACKTAP" trace __set_task_comm --stack kernel -n 1 -f json -k "$VMLINUX" -- \
        sh -c 'echo renamed >/proc/self/comm' >traced
    assert_json reported 'stacks[0].kernel.frames | any(.inlined), (.[0].file | endswith("exec.c"))'
    assert_agree "$(jq .kernel reported)" "$(jq .kernel traced)"
    "$STACKTAP" report out.data -k "$VMLINUX" | grep -q ' fs/exec.c:'
    run -1 "$STACKTAP" report out.data -k "$STACKTAP"
    assert_contains "$output" "$(jq -r 'first(.kernel.frames[]?).build_id' bare)"
}

@test "a full disk ends the recording with an error, and its whole chunks are read" {
    mkdir disk
    run -1 unshare --mount sh -c 'mount -t tmpfs -o size=8k none disk
        "$STACKTAP" record "$1:leaf" -o disk/out.data -- "$1" 1000000 1 1000
        status=$?; cp disk/out.data .; exit $status' - "$FIXTURES/output-target"
    assert_contains "$output" 'No space left on device'
    "$STACKTAP" report out.data --count -f json >out 2>err
    grep 'is cut short' err
    assert_frames out user leaf descend main
}
