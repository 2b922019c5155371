#!/usr/bin/env bats
# What the symbolize and debuginfo commands read and print.
load ../helpers
load ../names

PROGRAM=$NAMES/lld-no-pie

@test "address lists may be spelt and saved in any way" {
    leaf=$(address_of "$PROGRAM" leaf 10)
    printf '\xef\xbb\xbf0x%x\r\n\r\n  %X \r\n0X%016X\n\n%x, %x' "$leaf"{,,,,} >list
    iconv -f utf-8 -t utf-16le list >wide
    for file in list wide; do
        assert_equal "$(symbols -e "$PROGRAM" <"$file" | uniq -c | xargs)" "5 leaf+0xa"
    done
    assert_equal "$(symbols -e "$PROGRAM" </dev/null)" ""
}

@test "a word that is no address is an error that says where" {
    run -1 --separate-stderr "$STACKTAP" symbolize -e "$PROGRAM" <<<$'0x10\n\nmain'
    assert_contains "$output" 0x10
    # shellcheck disable=SC2154 # run sets it
    assert_contains "$stderr" "line 3 of standard input: 'main'"
    for word in main 0x 10000000000000000 ''; do
        run -2 "$STACKTAP" symbolize -e "$PROGRAM" "$word"
        assert_contains "$output" "not a hexadecimal address"
    done
}

@test "a wrong command line has status 2, and a wrong file status 1" {
    run -2 "$STACKTAP" symbolize 0x10
    run -2 "$STACKTAP" symbolize --kernel -e "$PROGRAM" 0x10
    run -2 "$STACKTAP" symbolize -e "$PROGRAM" -f folded 0x10
    run -2 "$STACKTAP" debuginfo
    run -2 "$STACKTAP" debuginfo --kernel "$PROGRAM"
    mkfifo fifo
    touch empty
    for case in 'absent:No such file' 'fifo:not a regular file' 'empty:not an ELF file'; do
        run -1 "$STACKTAP" symbolize -e "${case%:*}" 0x10
        assert_contains "$output" "${case#*:}"
        run -1 "$STACKTAP" debuginfo "${case%:*}"
        assert_contains "$output" "${case#*:}"
    done
}

@test "each address is answered before the next is read" {
    mkfifo questions
    start sh -c 'exec "$0" symbolize -e "$1" <questions >out' "$STACKTAP" "$PROGRAM"
    exec {questions}>questions
    address_of "$PROGRAM" leaf >&"$questions"
    wait_until grep -qs leaf+0x0 out
    exec {questions}>&-
    wait "$PID"
}

@test "the file offset is the one that objdump gives, and --addresses shows it" {
    for program in "$PROGRAM" "$NAMES"/{lld,mold}-pie; do
        address=$(address_of "$program" leaf)
        offset=$(objdump -dF --disassemble=leaf "$program" | sed -nE 's/.*<leaf> \(File Offset: (\w+)\):/\1/p')
        [[ $offset != "$address" ]]
        "$STACKTAP" symbolize -f json -e "$program" "$address" >out
        assert_json out '.[0] | .address == $address, (.frames[] | .address == $address,
            .file_offset == $offset, .build_id == $id)' \
            --arg address "$address" --arg offset "$offset" --arg id "$(build_id "$program")"
        "$STACKTAP" symbolize --addresses -e "$program" "$address" | grep -E "$address +file\+$offset +leaf"
    done
}

@test "--no-inline leaves the physical frame, at the line of its own call" {
    assert_equal "$(chain -e "$PROGRAM" --no-inline "$(call_of "$PROGRAM" leaf)")" \
        "b $(line_of other.c b)"
}

@test "the build with ASan and UBSan prints byte for byte the same" {
    for program in "$NAMES"/{bfd-pie,bfd-no-pie,ibt,mold-static,mangled,rust-v0,go-plain}; do
        {
            "$CHECKOUT/tests/compare-names" --list "$program" 300
            nm "$program" | awk 'NF == 3 && NR < 1000 { print $1 }'
            # objdump fails on a program without stubs.
            { objdump -d -j .plt -j .plt.got -j .plt.sec "$program" 2>/dev/null || true; } |
                sed -nE 's/^ +(\w+):.*/\1/p'
        } >asked
        (($(wc -l <asked) > 300))
        for format in text json; do
            "$STACKTAP" symbolize --addresses -f "$format" -e "$program" <asked >normal 2>&1
            "$STACKTAP_SANITIZED" symbolize --addresses -f "$format" -e "$program" <asked >sanitized 2>&1
            cmp normal sanitized
        done
    done
}
