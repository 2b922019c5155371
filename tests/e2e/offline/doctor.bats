#!/usr/bin/env bats
load ../helpers

@test "doctor without privilege fails, gives the fix and checks the rest" {
    local drop=()
    ((EUID)) || drop=(setpriv --bounding-set -all --inh-caps -all)
    run -1 "${drop[@]}" "$STACKTAP" doctor
    assert_contains "$output" "no    privileges"
    assert_contains "$output" "sudo"
    assert_contains "$output" " cgroups "
    assert_contains "$output" " libc DWARF "
}

@test "doctor takes no argument" {
    run -2 "$STACKTAP" doctor tcp_sendmsg
    assert_contains "$output" "takes no argument"
}
