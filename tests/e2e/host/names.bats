#!/usr/bin/env bats
# Names in live stacks and recordings, from each kind of table.
load ../helpers
load ../names

@test "programs from every linker give the same stack, at readelf's addresses" {
    for program in "$NAMES"/{bfd-no-pie,gold-pie,lld-pie,lld-static,mold-pie}; do
        "$STACKTAP" trace "$program:leaf" -f json -o out -- "$program"
        assert_frames out user leaf helper b across a main
        assert_json out 'stacks[].user.frames | .[0].address == $leaf, .[1].line == $line' \
            --arg leaf "$(address_of "$program" leaf)" \
            --argjson line "$(line_of other.c helper | cut -d: -f2)"
    done
}

@test "a recording of an lld program resolves from its debug file alone" {
    split_off "$NAMES/lld-pie"
    cp "$NAMES/lld-pie" app
    "$STACKTAP" record ./app:leaf -- ./app
    rm app
    install -D app.debug kept/any-name
    "$STACKTAP" report -f json --debug-dir kept >out
    assert_frames out user leaf helper b across a main
}

@test "split DWARF gives inline frames in a live stack" {
    gcc -O2 -g -gsplit-dwarf -o app "$SOURCES"/{main,other}.c
    "$STACKTAP" trace ./app:leaf -f json -o out -- ./app
    assert_frames out user leaf helper b across a main
}

@test "MiniDebugInfo serves for probes and for frames" {
    with_minidebug "$NAMES/bfd-pie"
    "$STACKTAP" trace ./app:b -f json -o out -- ./app
    assert_frames out user b across a main
}

@test "a stripped Go program's stack has inline frames and lines" {
    strip -o app "$NAMES/go-plain"
    "$STACKTAP" trace ./app:main.leaf -f json -o out -- ./app >own
    assert_agree "$(jq -r 'select(.user).user.frames[1:4][] | "\(.function) \(.file):\(.line)"' out)" \
        "$(sed 1d own)"
}

@test "no hit is lost while a silent debuginfod server is waited for" {
    with_minidebug "$NAMES/bfd-pie"
    start_bad_server
    DEBUGINFOD_TIMEOUT=1 "$STACKTAP" trace ./app:leaf -f json -o out -- ./app 2000 2>err
    assert_contains "$(<err)" "did not answer in time"
    assert_accounted out 2000
    assert_frames out user leaf b across a main
}
