# Targets in other namespaces and on overlayfs, from the BPF unwinder and from a copy of the stack.
load ../helpers
load ../unwind

export ROUNDS=3

# trace_waiting MODE PROBE: traces $PID, which waits for the file `go`, into `out`.
trace_waiting() {
    wait_until test -s ready
    start_tracer trace -f json --stack user --budget off --unwind "$1" -p "$PID" "$2"
    "${@:3}"
    touch go
    wait_tracer
    cp "$OUT" out
    rm go ready
    assert_accounted out "$ROUNDS"
}

@test "mount namespace: the target's file is probed and named, not the host's at that path" {
    cp "$FIXTURES/chain-renamed" program
    for mode in copy auto; do
        # shellcheck disable=SC2016
        start unshare --mount sh -c 'mount --bind "$0" program && exec ./program wait go' \
            "$FIXTURES/lives" >ready
        trace_waiting "$mode" "$PWD/program:leaf"
        assert_starts leaf b a main
    done
}

@test "PID namespace: a tracer inside one sees its own pids, and reads no process outside" {
    cat >inside <<'SCRIPT'
"$STACKTAP" trace -f json -o out --stack user --budget off --unwind "$1" "$FIXTURES/chain-plain:leaf" 2>err &
tracer=$!
until grep -q attached err; do kill -0 "$tracer" && sleep 0.1 || exit; done
"$FIXTURES/chain-plain" & echo "$!" >pids
wait "$!"
# The first process of a nested namespace, by its pid in this one.
unshare --pid sh -c '"$0" & echo "$!"; wait' "$FIXTURES/chain-plain" >>pids
touch ready
until [ -e go ]; do sleep 0.1; done
kill -TERM "$tracer" && wait "$tracer"
SCRIPT
    for mode in copy auto; do
        rm -f go ready err
        start unshare --pid --fork --kill-child --mount-proc sh inside "$mode"
        wait_until test -e ready
        "$FIXTURES/chain-plain"
        touch go
        wait "$PID"
        assert_accounted out $((3 * ROUNDS))
        assert_equal "$(jq '.pid // empty' out | uniq)" "$(<pids)"
        # BPF can still name those frames, by the files whose tables it has.
        assert_json out 'stacks | map(select(.pid == null)) | length == 3,
            all(.user | functions | all(. == null) or .[:4] == ["leaf", "b", "a", "main"])'
        jq -c 'select(.pid)' out >known
        mv known out
        assert_starts leaf b a main
    done
}

@test "overlayfs: probes fire and frames are named, before and after a copy-up" {
    modprobe overlay
    mkdir layers merged
    mount -t tmpfs none layers
    mkdir layers/{lower,upper,work}
    cp "$FIXTURES/lives" layers/lower/copy
    cp "$FIXTURES/lives" layers/lower/auto
    mount -t overlay none -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work merged
    for mode in copy auto; do
        start "merged/$mode" wait go >ready
        trace_waiting "$mode" "$PWD/merged/$mode:leaf" chmod go-r "merged/$mode"
        assert_starts leaf b a main
        test -e "layers/upper/$mode"
    done
    start merged/auto wait go >ready
    trace_waiting auto "$PWD/merged/auto:leaf" true
    assert_starts leaf b a main
    umount merged layers
}

@test "a hit in an interrupt or a kernel thread does not get the user stack of the current task" {
    start sh -c 'while :; do :; done'
    "$STACKTAP" trace -f json -o out --budget off -n 200 t:timer:hrtimer_expire_entry t:workqueue:workqueue_execute_start
    assert_accounted out 200
    # An interrupt that came from user mode has nothing below its entry point.
    assert_json out 'stacks | any(.kernel | functions | last // "" | startswith("asm_sysvec")),
        all(.user.frames // [] | length == 0)'
}
