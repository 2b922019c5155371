#!/usr/bin/env bats
load ../helpers

teardown() {
    echo 0 >/proc/sys/kernel/kptr_restrict
}

# verdict TOPIC: the first word of its line in $output
verdict() {
    awk -v topic="$1" '$2 == topic { print $1; exit }' <<<"$output"
}

@test "doctor finds what the kernel has" {
    run -0 "$STACKTAP" doctor -k "$VMLINUX"
    for topic in privileges BTF lockdown BPF kprobes uprobes tracepoints watchpoints loops tracefs \
        fentry sparse_maps large_values kptr_restrict cgroups; do
        assert_equal "$topic $(verdict "$topic")" "$topic ok"
    done
    assert_contains "$output" "ok    kernel DWARF   $VMLINUX"
    # Debian's 6.1 has neither link.
    [[ $GUEST == 6.1 ]] && links=note || links=ok
    assert_equal "$(verdict kprobe_multi) $(verdict uprobe_multi)" "$links $links"
}

@test "doctor gives the fix for each missing feature" {
    echo 2 >/proc/sys/kernel/kptr_restrict
    STACKTAP_FEATURES=-kprobes,-loops run -0 unshare --pid --fork --mount-proc sh -c \
        'umount /sys/fs/cgroup && exec "$STACKTAP" doctor'
    assert_equal "$(verdict kprobes) $(verdict loops) $(verdict uprobes)" "no note ok"
    assert_contains "$output" "sysctl kernel.kptr_restrict=1"
    assert_contains "$output" "mount -t cgroup2"
    assert_contains "$output" "apt install linux-image-$(uname -r)-dbg"
}

@test "a kernel without BTF, a user namespace and a misspelt feature are each named" {
    run -1 unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf && exec "$STACKTAP" trace vfs_read'
    assert_contains "$output" CONFIG_DEBUG_INFO_BTF
    run -1 unshare --map-root-user "$STACKTAP" trace vfs_read
    assert_contains "$output" "user namespace"
    STACKTAP_FEATURES=-lops run -1 "$STACKTAP" trace vfs_read
    assert_contains "$output" "unknown word '-lops'"
}
