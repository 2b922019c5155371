#!/usr/bin/env bats
# Values and conditions, against what the fixtures pass.
# shellcheck disable=SC2016
load ../helpers
load ../probes

check_values() {
    local program=$PROBES/values-$1
    traced -x "$program" 'numbers $params' 'strings $params' 'mixed after' \
        'casts=numbers a=tiny:u8 b=negative:x32 c=huge:s16 d=colour:s32 arg1 e=arg2:s64 f=arg6:s64' \
        'items item->tag item->low item->middle item->high item->halves item->whole pair callback' \
        'deep=items item->grid[1][index].y item->next->name item->next->next->low w=item->weight' \
        'whole=items *item' 'globals=strings counter table[3] own' 'libc:getppid optind errno' \
        "local=values.c:$(line_of values.c LOCALS) doubled cells calls" \
        "shadow=values.c:$(line_of values.c SHADOW) seed" -- "$program"
    assert_values casts '[{a: 249, b: "0xfffe1dc0", c: -1, d: -2, arg1: 65535, e: -123456,
        f: -70000000000}]'
    assert_values numbers '[{tiny: -7, small: 65535, negative: -123456, flag: true, colour: "BLUE",
        seventh: -70000000000, eighth: 8}]' 'del(.huge)'
    assert_contains "$(<out)" '"huge":18446744073709551615'
    assert_values strings '[["hello \"you\"\n", "0x0", true, true]]' \
        '[.text, .null, (.wild | tostring | test("unreadable")), (.longer | test("^x{255}"))]'
    assert_values mixed '[{after: 6}]'
    assert_values items '[{"item->tag": "abcd", "item->low": 5, "item->middle": -9,
        "item->high": 1094624909430, "item->halves": [3, -4], "item->whole": -262141,
        pair: {x: -1, y: 9}, callback: "step+0x0"}]'
    assert_values deep '[[21, "last", true, 2.5]]' '[.["item->grid[1][index].y", "item->next->name"],
        (.["item->next->next->low"] | tostring | test("unreadable")), .w]'
    assert_values whole '[["abcd", -9, "first", 2.5]]' '.["*item"] | [.tag, .middle, .name, .weight]'
    assert_values globals '[{counter: 41, "table[3]": 0, own: 77}]'
    assert_values libc:getppid '[{optind: 9, errno: 2}]'
    assert_values local '[{doubled: 20, cells: [10, 11, 12], calls: 1}]'
    assert_values shadow '[{seed: 21}]'
}

@test "values: gcc -O2" { check_values gcc; }
@test "values: gcc -O0" { check_values gcc-O0; }
@test "values: clang -O2" { check_values clang; }
@test "values: clang -O0" { check_values clang-O0; }
@test "values: DWARF 4, not position-independent" { check_values dwarf4; }
@test "values: split DWARF" { check_values split; }

@test "a value that is gone says so, and a condition on it is refused" {
    local place
    place=$PROBES/values-gcc:values.c:$(line_of values.c GONE)
    run -0 "$STACKTAP" trace --stack none "$place gone" "$PROBES/values-gcc:mixed ratio" -- \
        "$PROBES/values-gcc"
    assert_contains "$output" 'gone=<optimized out>'
    assert_contains "$output" 'ratio=<unavailable>'
    refused 1 "$place if gone == 3"
    assert_contains "$output" 'optimized out'
}

@test "without optimization, a parameter with no readable register is read after the prologue" {
    traced "p=$PROBES/values-gcc-O0:mixed ratio after if after == 6" -- "$PROBES/values-gcc-O0"
    assert_values p '[{ratio: 0.5, after: 6}]'
}

@test "a stripped program has arguments, registers and exported globals" {
    strip --strip-debug -o app "$PROBES/values-gcc"
    traced './app:numbers arg0:s8 arg2:s32 %si:u16 arg7:s32 counter' 's=./app:strings arg0:string' \
        'm=./app:items *arg0:u8 if arg1:s32 == 2' -- ./app
    assert_values ./app:numbers '[{arg0: -7, arg2: -123456, "%si": 65535, arg7: 8, counter: 41}]'
    assert_values s '[{arg0: "hello \"you\"\n"}]'
    assert_values m '[{"*arg0": 97}]'
}

@test "numeric conditions agree with the shell's arithmetic" {
    local conditions=('n == -1' 'n != 0' 'n < 0' 'n <= -2' 'n > -3' 'n >= 5' '2 < n' 'n' '!n'
        'n & 1' '(n & 3) == 2' 'n > -2 && n < 3' 'n < -3 || n > 3' '!(n > 0 || n == -5)'
        'n > 5000000000' 'n > -5000000000' 'n >= -2147483648' 'n != 4294967295' '-n > 3'
        'n > 0 && (n == 2 || n == 4) || n == -1')
    local texts=() i n expected
    for i in "${!conditions[@]}"; do
        texts+=("c$i=step n if ${conditions[i]}")
    done
    traced -x "$PROBES/values-gcc" "${texts[@]}" -- "$PROBES/values-gcc" steps
    for i in "${!conditions[@]}"; do
        expected=
        for n in {-5..5}; do
            if ((conditions[i])); then expected+=${expected:+,}$n; fi
        done
        assert_values "c$i" "[$expected]" .n
    done
}

@test "conditions on strings, enumerators, members and unsigned numbers" {
    traced -x "$PROBES/values-gcc" 'empty=word text if text == ""' \
        'eight=word text if text == "exactly8"' 'long=word text if text == "a rather longer string"' \
        'other=word text if text != "a" && text != "exactly8" && text != ""' \
        'null=word if text == NULL' -- "$PROBES/values-gcc" words
    assert_values empty '[""]' .text
    assert_values eight '["exactly8"]' .text
    assert_values long '["a rather longer string"]' .text
    assert_values other '["exactly8+", "a rather longer string", "0x0"]' .text
    assert_hits null 1
    traced -x "$PROBES/values-gcc" 'a=numbers if colour == BLUE && huge > 5 && small > GREEN' \
        'b=items if item->tag == "abcd" && item->middle == -9' \
        'c=items if item->next->next->low == 0 || index == 2' 'no=numbers if colour == RED || huge < 5' \
        'no=items if item->next->next->low == 0' 'no=items if item->tag == "abc"' -- "$PROBES/values-gcc"
    assert_json out 'stacks | map(.probe) | sort == ["a", "b", "c"]'
}

@test "values are part of count's key" {
    "$STACKTAP" count -f json -o out --stack none "$PROBES/values-gcc:step n:u8 if n < 1" -- \
        "$PROBES/values-gcc"
    assert_json out 'stacks | map([.values.n, .count]) == [[0, 4]]'
}

@test "a marker has its arguments, and its semaphore is raised" {
    local build
    for build in gcc gcc-O0 clang dwarf4; do
        traced "m=usdt:$PROBES/values-$build:shop:sale arg0 arg1 arg2:string arg3 if arg0 < 0" -- \
            "$PROBES/values-$build"
        assert_values m '[{arg0: -5, arg1: 41, arg2: "first", arg3: 0}]'
    done
}

@test "a watchpoint covers one element, and shows its address and the new value" {
    traced "w=watch:$PROBES/values-gcc:table+0x38 if value != -2" -- "$PROBES/values-gcc"
    assert_values w '[{address: "table+0x38", value: -1}, {address: "table+0x38", value: -3}]'
}

@test "C++: overloads, templates, inlined methods, base classes and strings" {
    local program
    for program in throws throws-O0; do
        traced -x "$PROBES/$program" 'all=shop::Till::add price' 'twice=shop::twice value' \
            'one=shop::Till::add(int) this->count shop::opened if price == 2' \
            'ring=shop::Till::ring times' 'label=shop::label text copies' -- "$PROBES/$program"
        assert_values all '[1, 2, 3, 4, 5, 6, 8]' .price
        assert_json out 'map(select(.probe == "twice").values.value) | sort == [1, 2]'
        assert_values one '[{"this->count": 3, "shop::opened": 9}]'
        assert_values ring '[4]' .times
        assert_values label '[{text: "fragile", copies: 2}]'
    done
}

@test "Rust and Go: names, strings and methods" {
    traced "p=$PROBES/till:till::shop::sell name price if name == \"tea\"" -- "$PROBES/till"
    assert_values p '[{name: "tea", price: -7}]'
    traced "p=$PROBES/grows:main.(*till).add name price t.total" -- "$PROBES/grows"
    assert_values p '[{name: "tea", price: 7, "t.total": 9900}]'
}

@test "a tracepoint has its fields, with user strings and errors by name" {
    traced 'in=t:syscalls:sys_enter_openat dfd filename if filename == "/no/such"' \
        'out=t:syscalls:sys_exit_openat ret if ret == -ENOTDIR' 'x=t:sched:sched_process_exec filename' \
        -- /bin/sh -c 'cat /no/such /dev/null/x; true'
    assert_values in '[{dfd: -100, filename: "/no/such"}]'
    assert_values out '[{ret: -20}]'
    assert_json out 'map(select(.probe == "x").values.filename) | any(endswith("/cat"))'
}
