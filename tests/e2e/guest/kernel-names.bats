#!/usr/bin/env bats
# The names of the kernel, its modules and BPF programs, under KASLR.
load ../helpers
load ../names
load ../kernel-names

teardown() {
    end_started
    echo 0 >/proc/sys/kernel/kptr_restrict
}

# in_standard_place COMMAND...: as if the debug package were installed.
in_standard_place() {
    unshare --mount sh -c 'mount --bind "$KERNEL_DEBUG_DIR" /usr/lib/debug && exec "$@"' - "$@"
}

# Puts vmlinux where a download leaves it. The offline tests cover the download itself.
seed_debuginfod_cache() {
    local id
    id=$(kernel_fact build-id)
    use_debuginfod http://127.0.0.1:9
    mkdir -p "cache/files/$id"
    ln -s "$VMLINUX" "cache/files/$id/debuginfo"
}

@test "under KASLR, frames and probes are the same from every source of vmlinux" {
    ask_about_kernel
    slide=$(($(running_address _stext) - $(linked_address _stext)))
    ((slide)) || skip "this boot drew a slide of zero"
    assert_equal "$(kernel_fact slide)" "$(printf '0x%x' "$slide")"

    assert_kernel_frames -k "$VMLINUX"
    assert_kernel_frames --debug-dir "$KERNEL_DEBUG_DIR"
    in_standard_place "$STACKTAP" symbolize -f json --kernel <asked >standard
    cmp out standard
    assert_kernel_site -k "$VMLINUX"
    seed_debuginfod_cache
    assert_kernel_frames
    assert_kernel_site
}

@test "with no debug file, kallsyms gives names and link-time addresses, with one hint" {
    "$STACKTAP" symbolize -f json --kernel "$(running_address tcp_sendmsg 8)" \
        "$(running_address vfs_read)" >out 2>err
    assert_json out 'map(.symbol) == ["tcp_sendmsg+0x8", "vfs_read+0x0"],
        .[1].frames[0].address == $linked' --arg linked "$(linked_address vfs_read)"
    assert_equal "$(grep -c "apt install linux-image-$(uname -r)-dbg" err)" 1
    run -1 grep -q warning err
}

@test "another flavour's vmlinux is explained and not used" {
    install -D "$NAMES/bfd-no-pie" "tree/boot/vmlinux-$(uname -r).debug"
    "$STACKTAP" symbolize -q --kernel --debug-dir tree "$(running_address vfs_read)" >out 2>err
    assert_contains "$(<out)" vfs_read+0x0
    for part in "$(kernel_fact build-id)" "vmlinux-$(uname -r).debug" \
        "$(build_id "$NAMES/bfd-no-pie")" "linux-image-$(uname -r)-dbg"; do
        assert_contains "$(<err)" "$part"
    done
}

@test "a module loaded after the start has lines and readelf's addresses, and BPF has names" {
    modprobe -r dummy
    module=$KERNEL_DEBUG_DIR/lib/modules/$(uname -r)/kernel/drivers/net/dummy.ko
    install -D "$module" modules/net/dummy.ko.debug
    start_tracer trace ether_setup -f json --stack kernel --debug-dir modules
    modprobe dummy numdummies=0
    ip link add names0 type dummy
    cat /proc/kallsyms >kallsyms
    program=$(awk '$4 == "[bpf]" && $3 ~ /^bpf_prog_/ { print $3; exit }' kallsyms)
    "$STACKTAP" symbolize -f json --kernel --debug-dir modules "$(running_address dummy_xmit 5)" \
        "$(running_address dummy_netdev_ops 0x38)" "$(running_address "$program" 4)" >out
    stop_tracer
    modprobe -r dummy
    assert_json "$OUT" 'stacks[].kernel.frames[] | select(.function == "dummy_setup") |
        .object == "[dummy]", (.file | endswith("drivers/net/dummy.c"))'
    assert_json out 'map(.symbol) == ["dummy_xmit+0x5", "dummy_netdev_ops+0x38", $program + "+0x4"],
        map(.frames[-1].object) == ["[dummy]", "[dummy]", "[bpf]"],
        map(.frames[-1].address)[:2] == [$code, $data],
        (.[0].frames[-1].file | endswith("drivers/net/dummy.c"))' \
        --arg program "$program" --arg code "$(address_of "$module" dummy_xmit 5)" \
        --arg data "$(address_of "$module" dummy_netdev_ops 0x38)"
}

@test "with hidden addresses, user stacks are whole and the reason is given" {
    address=$(running_address vfs_read)
    echo 2 >/proc/sys/kernel/kptr_restrict
    run -1 "$STACKTAP" symbolize --kernel "$address"
    assert_contains "$output" kptr_restrict
    "$STACKTAP" trace vfs_write -f json -o out -- "$NAMES/bfd-pie"
    assert_complete out user
    assert_json out 'stacks[].kernel | .end == "hidden-addresses", all(.frames[]; .function == null)'
}
