#!/usr/bin/env bats
# Each call is counted once, whatever the compiler made of the function; and returns harm nothing.
# shellcheck disable=SC2016
load ../helpers
load ../probes

check_counts() {
    local program=$PROBES/calls-$1 name count
    traced -x "$program" everywhere cloned split chilly twin twin@calls.c twin@twin.c \
        "line=calls.c:$(line_of calls.c INLINED) n" "empty=calls.c:$(line_of calls.c NO-CODE)" -- "$program"
    assert_equal "$(wc -l <stdout)" 4
    while read -r name count; do
        assert_hits "$name" "$count"
    done <stdout
    assert_values line '[0, 1, 2, 3, 4, 5, 100]' .n
    assert_hits empty 7
    assert_hits twin 8
    assert_hits twin@calls.c 3
    assert_hits twin@twin.c 5
}

@test "clones, inlined copies and functions of one name: gcc" {
    run -0 nm "$PROBES/calls-gcc"
    for suffix in isra constprop part cold; do
        assert_contains "$output" ".$suffix"
    done
    check_counts gcc
}
@test "clones, inlined copies and functions of one name: gcc -O0" { check_counts gcc-O0; }
@test "clones, inlined copies and functions of one name: clang" { check_counts clang; }
@test "clones, inlined copies and functions of one name: LTO" { check_counts lto; }

# assert_libc_calls: the fixture itself called each of the three functions 1,000 times.
assert_libc_calls() {
    assert_json out 'stacks | map(select(.user.frames[1].object | endswith("calls-gcc"))) |
        group_by(.probe) | map(map(.count) | add) == [1000, 1000, 1000]'
}

@test "indirect and versioned functions count once" {
    "$STACKTAP" count -f json -o out --no-inline -x libc memcpy strlen realpath -- \
        "$PROBES/calls-gcc" 1000
    assert_libc_calls
}

@test "indirect and versioned functions count once in a libc that stacktap has not loaded" {
    cp "$(gcc -print-file-name=libc.so.6)" .
    "$STACKTAP" count -f json -o out --no-inline -x ./libc.so.6 memcpy strlen realpath -- \
        env LD_LIBRARY_PATH="$PWD" "$PROBES/calls-gcc" 1000
    assert_libc_calls
}

@test "a glob labels each hit with its match, and an offset or address is the same place" {
    local address
    address=0x$(nm "$PROBES/calls-gcc" | awk '$3 == "big_constant" { print $1 }')
    traced -x "$PROBES/calls-gcc" 'c[hl]*' big_constant+0xa "at=$address" -- "$PROBES/calls-gcc"
    assert_hits chilly 6
    assert_hits cloned 6
    assert_hits big_constant+0xa 1
    assert_hits at 1
}

@test "returns: recursion, tail calls, tables, longjmp and an empty function" {
    traced -x "$PROBES/returns" 'f=factorial%return n $retval base' 't=tail%return n $retval' \
        'plt=only_plt%return text $retval' 'c=choose%return $retval' 'l=leaps%return n $retval' \
        'e=empty%return $duration' 'neg=tail%return if $retval < 0 && n == 0' -- "$PROBES/returns"
    assert_equal "$(<stdout)" 'done'
    assert_values f '[[1, 1], [2, 2], [3, 6], [4, 24], [5, 120]] | map(. + [1000])' \
        '[.n, .["$retval"], .base]'
    assert_values t '[[0, -1], [4, 108]]' '[.n, .["$retval"]]'
    assert_values plt '[{text: "42", "$retval": 42}]'
    assert_values c '[102, 1, 204, 33, 99, 105, -1]' '.["$retval"]'
    assert_values l '[[0, 0], [2, 2], [4, 4]]' '[.n, .["$retval"]]'
    assert_hits e 1
    assert_hits neg 1
}

@test "two matches that share a return instruction are both reported" {
    traced -x "$PROBES/returns" '[ct]a[il]l*%return $retval' -- "$PROBES/returns"
    assert_values 'tail%return' '[-1, 108]' '.["$retval"]'
    assert_values 'callee%return' '[108, 100, 101, 102, 103, 104]' '.["$retval"]'
}

@test "\$duration picks out slow calls, and count puts it in buckets" {
    traced "slow=$PROBES/returns:nap%return milliseconds \$duration if \$duration >= 120ms" -- \
        "$PROBES/returns"
    assert_json out 'stacks | all(.values["$duration"] >= 120000000), any(.values.milliseconds == 120)'
    "$STACKTAP" count -f json -o out "$PROBES/returns:nap%return \$duration" -- "$PROBES/returns"
    assert_json out 'stacks | length == 2, (.[].values["$duration"] | log2 | . == floor)'
    assert_frames out user nap main
}

@test "a return probe lets an exception through" {
    traced "p=$PROBES/throws:shop::Till::add(int)%return price \$retval" -- "$PROBES/throws"
    assert_agree "$(<stdout)" "$("$PROBES/throws")"
    assert_values p '[[2, 2], [4, 6], [6, 12]]' '[.price, .["$retval"]]'
}

@test "a return probe follows coroutines, or is refused" {
    traced "p=$PROBES/switches:yield%return n \$retval" -- "$PROBES/switches"
    assert_equal "$(<stdout)" 60
    assert_values p '[[1, 10], [101, 1010], [2, 20], [102, 1020], [3, 30]]' '[.n, .["$retval"]]'
    refused 1 "$PROBES/switches:indirect%return" -- "$PROBES/switches"
    assert_contains "$output" 'indirect tail call'
    assert_contains "$output" 'uses swapcontext'
}

@test "under seccomp, return instructions are probed and a trampoline is refused" {
    mkfifo input
    exec 5<>input
    start "$PROBES/confined" <&5 >said
    wait_until grep -q confined said
    refused 1 "$PROBES/confined:indirect%return" -- "$PROBES/confined"
    assert_contains "$output" 'uses prctl'
    refused 1 "$PROBES/confined:indirect%return" -p "$PID"
    assert_contains "$output" seccomp
    start_tracer trace -f json "f=$PROBES/confined:factorial%return \$retval" -p "$PID"
    echo >&5
    wait_tracer
    wait "$PID"
    assert_json "$OUT" 'stacks | map(.values["$retval"]) == [1, 2, 6, 24, 120]'
}

@test "Go: calls whose stacks grow count once, and return with their own parameters" {
    traced -x "$PROBES/grows" 'in=main.big' 'out=main.big%return n $retval' -- "$PROBES/grows"
    assert_equal "$(<stdout)" 9910
    assert_hits in 100
    assert_json out 'map(select(.probe == "out").values) | (map(.n) | sort) == [range(100)],
        all(.n * 2 == .["$retval"])'
    strip -o stripped "$PROBES/grows"
    traced 'p=./stripped:main.big%return arg0 $retval' -- ./stripped
    assert_json out 'stacks | length == 100, all(.values | .arg0 * 2 == .["$retval"])'
}

@test "1,500 functions attach under a soft limit of 1,024 descriptors" {
    ulimit -Sn 1024
    traced "$PROBES/crowd:member_*" -- "$PROBES/crowd"
    assert_accounted out 1500
    assert_json out 'stacks | map(.probe) | unique | length == 1500'
}

@test "1,000 threads asleep in a function all return with their own parameter" {
    traced "$PROBES/crowd:sleeper%return number:u32 \$retval:u32" -- "$PROBES/crowd" threads
    assert_accounted out 1000
    assert_json out 'stacks | map(.values) | all(.number == .["$retval"]),
        (map(.number) | sort == [range(1000)])'
}

@test "hundreds of returns in libc at once: the command is unharmed, and each call returns once" {
    "$STACKTAP" count -f json -o out --stack none --max-probes 20000 'libc:[a-r]*' \
        'libc:[a-r]*%return' -- ls -l "$PROBES_SOURCES" >listing 2>stderr
    assert_agree "$(<listing)" "$(ls -l "$PROBES_SOURCES")"
    assert_accounted out
    assert_json out 'stacks | map(.probe) | (map(select(endswith("%return")) | rtrimstr("%return")) - .) == []'
    assert_json out 'stacks | group_by(.probe | rtrimstr("%return")) | map(select(length == 2)) |
        length > 20, all(.[0].count == .[1].count)'
}
