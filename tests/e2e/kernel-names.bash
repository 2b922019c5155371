# shellcheck shell=bash
# What the tests of the kernel's names share. Load it after helpers and names.

# running_address SYMBOL [OFFSET]: from a copy of kallsyms in the test's folder.
running_address() {
    local value
    [[ -e kallsyms ]] || cat /proc/kallsyms >kallsyms
    value=$(grep -m 1 -E " $1(\s|$)" kallsyms) || fail "kallsyms lacks $1" || return
    printf '0x%x\n' $((0x${value%% *} + ${2:-0}))
}

# linked_address SYMBOL: of a global symbol of vmlinux. readelf takes too long in a guest.
linked_address() {
    echo "0x$(grep -m 1 " $1$" "$KERNEL_DEBUG_DIR/boot/System.map-$(uname -r)" | cut -d' ' -f1)"
}

# ask_about_kernel: leaves "asked", with run-time addresses of code, data and BSS, and "expected",
# with their frames as the vmlinux alone gives them for the link-time addresses.
ask_about_kernel() {
    local name
    for name in tcp_sendmsg vfs_read init_task tcp_hashinfo; do
        running_address "$name" 0x38 >>asked
        printf '%x\n' $(($(linked_address "$name") + 0x38)) >>linked
    done
    "$STACKTAP" symbolize -f json -e "$VMLINUX" <linked | without_run_time >expected
    assert_json expected 'map(.symbol) ==
        ["tcp_sendmsg+0x38", "vfs_read+0x38", "init_task+0x38", "tcp_hashinfo+0x38"],
        (.[0].frames[-1].file | endswith("net/ipv4/tcp.c"))'
}

without_run_time() {
    jq -c 'del(.address, .frames[].runtime_address, .frames[].object)'
}

# assert_kernel_frames OPTION...: the running kernel gives those frames too.
assert_kernel_frames() {
    "$STACKTAP" symbolize -f json --kernel "$@" <asked >out
    assert_agree "$(without_run_time <out)" "$(<expected)"
}

# assert_kernel_site OPTION...: a probe resolves to the link-time address and the source file.
assert_kernel_site() {
    "$STACKTAP" trace --dry-run tcp_sendmsg "$@" >sites
    assert_contains "$(<sites)" "$(linked_address tcp_sendmsg)"
    assert_contains "$(<sites)" net/ipv4/tcp.c
}

kernel_fact() {
    "$STACKTAP" debuginfo --kernel "${@:2}" | awk -v key="$1:" '$1 == key { print $2 }'
}
