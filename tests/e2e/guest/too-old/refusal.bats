# Linux 5.10 has BTF and ring buffers, but no attach cookies.
load ../../helpers

@test "a kernel that is too old is refused, with the version that is needed and no kernel warning" {
    for probe in vfs_read libc:malloc t:sched:sched_switch profile:hz:99; do
        run -1 "$STACKTAP" count "$probe" -- touch ran
        assert_contains "$output" "this kernel is too old"
        assert_contains "$output" "needs Linux 5.15"
    done
    [[ ! -e ran ]]
    run -1 "$STACKTAP" doctor
    assert_contains "$output" "no    BPF            this kernel is too old"
    assert_equal "$(($(</proc/sys/kernel/tainted) & 512))" 0
}

# This kernel shares both limits with 5.15.
@test "the trials find that maps must be preallocated and small, with no kernel warning" {
    run -0 "$PORT/tests/unit/bpf_features"
    assert_contains "$output" "sparse_maps: absent"
    assert_contains "$output" "large_values: absent"
    assert_equal "$(($(</proc/sys/kernel/tainted) & 512))" 0
}
