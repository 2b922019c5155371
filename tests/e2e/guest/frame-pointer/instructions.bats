# On a kernel that follows frame pointers, a function has no frame in its prologue and epilogue.
load ../../helpers

# probe_each_instruction FUNCTION: counts one write to /dev/null with a probe on each of the
# first eight instructions in turn, and on each that tears the frame down or returns.
probe_each_instruction() {
    local offset
    for offset in $(gdb -batch -readnever -ex "disassemble $1" "$VMLINUX" |
        awk -F '[<+>]' '/<\+/ && (n++ < 8 || /\t(ret|leave|pop +%rbp)/) { print $3 }'); do
        "$STACKTAP" count "$1+$offset" --stack kernel --budget off -f json -- \
            dd if=/dev/zero of=/dev/null count=1 status=none | jq -c 'select(.type == "stack")'
    done >out
}

@test "the kernel follows frame pointers" {
    grep -qw unwind_next_frame /proc/kallsyms
    run -1 grep -w orc_find /proc/kallsyms
    grep -qaw next_bp /sys/kernel/btf/vmlinux
}

@test "each instruction of a prologue and an epilogue gives the direct caller" {
    probe_each_instruction vfs_write
    assert_json out 'length >= 8, (stacks[].kernel | .end == "complete",
        functions[:2] == ["vfs_write", "ksys_write"])'
}

@test "after a call by pointer, a stack has the direct caller or is not complete" {
    probe_each_instruction write_null
    assert_json out 'length >= 3, (stacks[].kernel |
        (.end == "complete" and functions[:3] == ["write_null", "vfs_write", "ksys_write"]) or
        (.end == "kernel-unwinder" and functions == ["write_null"]))'
}

@test "timed samples do not skip a caller" {
    "$STACKTAP" count profile:hz:499 --stack kernel --budget off -f json -o out -- \
        dd if=/dev/zero of=/dev/null bs=1 count=1000000 status=none
    assert_json out '[stacks[] | select(.kernel)] | share(.kernel.end == "complete") > 0.9,
        ([.[].kernel | functions | select(length > 1)] |
            (map(select(.[0] == "vfs_write")[1]) | unique) == ["ksys_write"],
            (map(select(.[0] == "write_null")[1]) - ["vfs_write"]) == [])'
}
