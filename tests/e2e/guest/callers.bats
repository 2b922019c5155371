# A kernel stack has the direct caller of the probed function, whichever unwinder the kernel has.
# In the kernel's source ksys_write calls vfs_write, and vfs_write calls write_null by a pointer.
load ../helpers

# write_once PROBE...: counts the hits of one write to /dev/null into `out`.
write_once() {
    "$STACKTAP" count "$@" --stack kernel --budget off -v -f json -o out -- \
        dd if=/dev/zero of=/dev/null count=1 status=none 2>err || fail "$(<err)"
}

# assert_starts FUNCTION...: each stack is complete and starts with exactly these, inlines apart.
assert_starts() {
    assert_json out 'stacks[].kernel | .end == "complete",
        ([.frames[] | select(.inlined | not).function] | join(" ") | startswith($start))' \
        --arg start "$* "
}

@test "fentry, kprobe_multi and a kprobe each give the direct caller" {
    methods=()
    for features in '' -fentry -fentry,-kprobe_multi; do
        STACKTAP_FEATURES=$features write_once 'write_null count'
        methods+=("$(sed -n 's/.*: by //p' err)")
        assert_starts write_null vfs_write ksys_write
    done
    assert_equal "${methods[*]}" 'fentry kprobe_multi kprobe'
}

@test "a return probe gives the direct caller, and hides it from no other probe" {
    STACKTAP_FEATURES=-fentry,-kprobe_multi write_once vfs_write vfs_write%return
    assert_accounted out 2
    assert_starts vfs_write ksys_write
    STACKTAP_FEATURES=-fentry,-kprobe_multi write_once vfs_write%return vfs_write
    assert_accounted out 2
    assert_starts vfs_write ksys_write
}
