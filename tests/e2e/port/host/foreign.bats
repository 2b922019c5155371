# Reads on the host what $GUEST recorded and what was built for it.
load ../../helpers

setup_file() {
    KERNEL=$("$CHECKOUT/tests/vm/fetch-kernel" "$GUEST")
    SYSROOT=$("$CHECKOUT/tests/vm/fetch-sysroot" --name "$GUEST")
    export KERNEL SYSROOT PROGRAM=$BUILD/$GUEST/fixtures/port RECORDED=$BUILD/recordings/$GUEST
}

# report WORK
report() {
    "$STACKTAP" report "$RECORDED/$1.data" -f json -k "$KERNEL/vmlinux" \
        --debug-dir "$SYSROOT/usr/lib/debug" >out
}

@test "a foreign recording reads the same here" {
    for work in chain send; do
        report "$work"
        assert_agree "$(jq -S . out)" "$(jq -S . "$RECORDED/$work.json")"
        assert_json out 'stacks[].user | frame("main", "__libc_start_main").line > 0'
    done
}

@test "kernel addresses agree with readelf, and inline frames and lines are there" {
    report send
    assert_json out 'stacks[].kernel.frames | any(.inlined), .[0].line > 0'
    readelf -sW "$KERNEL/vmlinux" | awk '$4 ~ /FUNC|NOTYPE/ { print $2, $8 }' >symbols
    jq -r '.kernel.frames[]? | select(.inlined | not) | "\(.address) \(.offset) \(.function)"' out >frames
    (($(wc -l <frames) >= 4))
    while read -r address offset function; do
        grep -q "^$(printf %016x $((address - offset))) " <(grep -F "$function" symbols) ||
            fail "readelf has no $function at $address - $offset"
    done <frames
}

@test "the arm64 kernel ran with a KASLR slide" {
    [[ $GUEST == arm64 ]] || skip "QEMU 7.2 gives s390x none"
    report send
    assert_json out 'stacks[].kernel.frames[] | has("address"), has("runtime_address"), .address != .runtime_address'
}

@test "symbolize agrees with llvm-symbolizer on a foreign program" {
    llvm-objdump-19 -d --disassemble-symbols=leaf,inner,outer "$PROGRAM" |
        sed -nE 's/^ *([0-9a-f]+):.*/0x\1/p' >addresses
    (($(wc -l <addresses) > 30))
    assert_agree "$("$STACKTAP" symbolize -e "$PROGRAM" -f json <addresses |
        jq -c '[.frames[] | [.function // "", .line // 0]]')" \
        "$(llvm-symbolizer-19 -e "$PROGRAM" --output-style=JSON <addresses |
            jq -c '[.Symbol[] | [.FunctionName, .Line]]')"
}

@test "symbolize names a foreign program's PLT stubs as objdump does" {
    objdump=llvm-objdump-19
    [[ $GUEST != s390x ]] || objdump=s390x-linux-gnu-objdump
    "$objdump" -d -j .plt "$PROGRAM" | sed -nE 's/^([0-9a-f]+) <([a-z_]+@plt)>:/0x\1 \2+0x0/p' >stubs
    grep -q usleep@plt stubs
    diff <(cut -d ' ' -f 2 stubs) \
        <(cut -d ' ' -f 1 stubs | "$STACKTAP" symbolize -e "$PROGRAM" -f json | jq -r .symbol)
}
