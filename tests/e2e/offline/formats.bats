#!/usr/bin/env bats
# The output formats, on made-up recordings.
# shellcheck disable=SC2016,SC2154
load ../helpers
load ../browser

SAMPLE=$CHECKOUT/tests/fixtures/version-1.data

# report_of MODE OPTION...
report_of() {
    "$FIXTURES/synthesize" "$1" >made.data
    "$STACKTAP" report -q made.data "${@:2}"
}

# on_terminal ARGUMENT...: prints what stacktap writes to a terminal.
on_terminal() {
    TERM=${TERMINAL:-xterm} script -qec "$(printf '%q ' "$STACKTAP" "$@")" /dev/null </dev/null
}

@test "text has a title, then kernel and user frames in columns" {
    TZ=UTC "$STACKTAP" report "$SAMPLE" --comm curl -n 1 >out
    diff - out <<'END'
22:13:20.000002 curl 200 [shop/web] veth_xmit
    veth_xmit+0x0     [veth]
    tcp_sendmsg+0x27  [kernel]
    send_all+0x0      app
    main+0x20         app

END
}

@test "text shows each kind of value" {
    TZ=UTC "$STACKTAP" report "$SAMPLE" -n 1 --stack none >out
    assert_equal "$(<out)" '22:13:20.000001 app 100/101 app:parse size=4096 delta=-3'\
' buffer=0xdeadbeef ready=true ratio=0.1 limit=inf $duration=1.25ms path="/etc/hösts"'\
' long="abc"... mode=MODE_FAST $retval=-2(ENOENT) gone=<optimized out> point={x=1, y=2}'\
' pair=[7, 8] sk={tcp [::1]:4000 > [::2]:80 state=ESTABLISHED}'
}

@test "--addresses adds link-time address, run-time address and file offset" {
    "$STACKTAP" report "$SAMPLE" -n 1 --addresses >out
    grep -E '^ +0x401020 +at 0x550000401020 +file\+0x1020 +main\+0x20 +app$' out
}

@test "a guessed frame is marked" {
    "$STACKTAP" report "$SAMPLE" -p 300 >out
    grep -F '0x403333 (by frame pointer)' out
    "$STACKTAP" report "$SAMPLE" -p 300 -f json >out
    assert_json out 'stacks[].user.frames | map(.frame_pointer) == [null, true, null]'
}

@test "an incomplete stack gives its reason in every format" {
    for format in text json perf folded flamegraph pprof; do
        "$STACKTAP" report "$SAMPLE" -p 300 -f "$format" | gzip -dcf >incomplete
        grep -aq no-mapping incomplete
        "$STACKTAP" report "$SAMPLE" -p 200 -f "$format" | gzip -dcf >whole
        grep -aq send_all whole
        run -1 grep -aE 'incomplete:|no-mapping' whole
    done
}

@test "counts come most frequent first, and user frames have no run-time address" {
    "$STACKTAP" report "$SAMPLE" --count -f json >out
    assert_accounted --lost 3 --skipped 2 out 13
    assert_json out '(stacks | map(.count)) == [5, 2, 1],
        ([stacks[].user.frames[] | has("runtime_address")] | unique == [false]),
        stacks[0].kernel.frames[1].runtime_address == "0xffffffff83234567"'
}

@test "buckets make one histogram for each stack" {
    report_of latency --count >out
    diff - out <<'END'
50 hits (52.6%) app app:read%return
    from_cache+0x0  app
    $duration:
      1.02us..2.05us         40 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@|
       2.05us..4.1us          0 |                                        |
       4.1us..8.19us         10 |@@@@@@@@@@                              |

45 hits (47.4%) app app:read%return
    from_disk+0x0  app
    $duration:
       1.05ms..2.1ms         45 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@|

END
    report_of latency --count -f json >out
    assert_json out 'stacks | map([.values["$duration"], .count]) ==
        [[1048576, 45], [1024, 40], [4096, 10]]'
}

@test "folded stacks run from the root, and name the probe only where there are several" {
    run -0 --separate-stderr "$STACKTAP" report "$SAMPLE" -f folded --comm curl
    assert_equal "$output" '[shop/web];curl;main;send_all;tcp_sendmsg_[k];veth_xmit_[k] 5'
    run -0 --separate-stderr "$STACKTAP" report "$SAMPLE" -f folded -p 200,300 --stack user
    assert_equal "$output" '[shop/web];curl;main;send_all;[veth_xmit] 5
app;[incomplete:no-mapping];0x1234;app+0x403333;JS:run;[app:parse] 2'
}

@test "perf text has the shape of perf script" {
    "$STACKTAP" report "$SAMPLE" -f perf --comm curl -n 1 | tr -s ' \t' ' ' >out
    diff - out <<'END'
curl 200/200 [000] 1700000000.000002: 1 veth_xmit:
# container=shop/web
 ffffffffc0100040 veth_xmit+0x0 ([veth])
 ffffffff83234567 tcp_sendmsg+0x27 ([kernel.kallsyms])
 402100 send_all+0x0 (/srv/sample/app)
 401020 main+0x20 (/srv/sample/app)

END
}

@test "importers of perf text read each field, whatever looks like another" {
    "$FIXTURES/lookalikes" >made.data
    for counting in '' --count; do
        "$STACKTAP" report -q made.data -f json ${counting:+"$counting"} >out.json
        "$STACKTAP" report -q made.data -f perf ${counting:+"$counting"} >out.perf
        python3 "$CHECKOUT/tests/fixtures/importers/compare.py" out.perf out.json
    done
    grep -Fx '# peer={tcp 10.0.0.1:80 > 10.0.0.2:4000} word=12.5: 7 x:' out.perf
}

@test "pprof has the time and the duration of a recording's hits, and a timer's period" {
    "$FIXTURES/lookalikes" profile:hz:250 >made.data
    "$STACKTAP" report -q made.data -f pprof -o out.pb.gz
    TZ=UTC go tool pprof -raw out.pb.gz | grep -E '^(Period|Time|Duration)' >raw
    diff - raw <<'END'
PeriodType: cpu nanoseconds
Period: 4000000
Time: 2023-11-14 22:13:21 +0000 UTC
Duration: 3s
END
    for other in profile:hz:99 app:parse; do
        "$FIXTURES/lookalikes" profile:hz:250 "$other" >made.data
        "$STACKTAP" report -q made.data -f pprof -o out.pb.gz
        assert_equal "$(go tool pprof -raw out.pb.gz | grep ^Period | xargs)" \
            "PeriodType: hits count Period: 1"
    done
}

@test "go tool pprof reads counts, labels, mappings and build-ids" {
    "$STACKTAP" report "$SAMPLE" -f pprof -o out.pb.gz
    go tool pprof -raw out.pb.gz >raw
    grep 'comm:.curl. container:.web. container_id:.0123[0-9a-f]*. pod:.shop.' raw
    grep -F '$duration:[1250000 nanoseconds]' raw
    grep -F '1: 0x401000/0x40a000/0x1000 /srv/sample/app a1a1a1a1' raw
    grep -F '[kernel] b2b2b2b2' raw
    grep '^Comment: 13 hits: 8 delivered, 3 lost' raw
    go tool pprof -top -tagfocus=container=web out.pb.gz >top
    grep -E '^ +5 +62.50% .* veth_xmit$' top
    grep -E '^ +0 +0% .* 5 +62.50% +main$' top
}

@test "no hits give an empty but valid result in every format" {
    for format in text perf folded; do
        "$STACKTAP" report "$SAMPLE" --comm nobody --count -f "$format" >out
        [[ ! -s out ]]
    done
    "$STACKTAP" report "$SAMPLE" --comm nobody -f pprof >out
    go tool pprof -raw out | grep hits/count
    "$STACKTAP" report "$SAMPLE" --comm nobody -f flamegraph >out.html
    use_flamegraph out.html ''
    assert_json seen.json '.[0] | .title == "No hits", (.start | map(.name)) == ["all"]'
}

@test "a flame graph zooms, searches, reverses and tells frames apart" {
    "$STACKTAP" report "$SAMPLE" -f flamegraph -o out.html
    run -1 grep -E 'https?:|src=|href=|@import|url\(' out.html
    use_flamegraph out.html 'box=send_all&search=^tcp_|JS:'
    assert_json seen.json 'def box($name): first(.[] | select(.name == $name)) // error("no box \($name)");
        .[0] | (.start | box("send_all").share == 62.5, box("JS:run").share == 25,
            box("send_all").kind == "user", box("tcp_sendmsg").kind == "kernel",
            box("[incomplete:no-mapping]").kind == "incomplete",
            box("tcp_sendmsg").top < box("send_all").top),
        .tip == "send_all\n5 hits (62.5%)\n/srv/sample/app",
        (.zoomed | box("tcp_sendmsg").share == 100, all(.name != "JS:run")),
        (.reset | map(.share)) == (.start | map(.share)),
        (.matches | map(.name) | sort) == ["JS:run", "tcp_sendmsg"],
        .matched == "Matched 7 hits (87.5%)",
        (.reversed | box("all").top < box("veth_xmit").top,
            box("veth_xmit").top < box("send_all").top)'
}

@test "a flame graph draws the deepest stack" {
    report_of deep -f flamegraph -o out.html
    use_flamegraph out.html 'box=leaf'
    assert_json seen.json '.[0] | (.start | length) == 4098, (.tip | startswith("leaf\n1 hit"))'
}

@test "hostile text reaches no terminal and breaks no line" {
    declare -A expected=([text]=4 [json]=2 [perf]=5)
    for format in text json perf; do
        for counting in '' --count; do
            report_of hostile -f "$format" ${counting:+"$counting"} >out 2>err
            iconv -f UTF-8 -t UTF-8 out err >/dev/null
            LC_ALL=C run -1 grep -P '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]' out err
            assert_equal "$(wc -l <out)" "${expected[$format]}"
        done
    done
    assert_equal "$(grep -n '^#' out | cut -d: -f1)" 2
    report_of hostile -f json >out
    assert_json out 'stacks[] | (.comm, .container.name, .values.word, .user.frames[0].function) ==
        "#a;b\n\"c\" \\ \u001b[31m</script><!--<img src=x>\ufffd\u009b (x)"'
    report_of hostile -f folded >out
    assert_equal "$(awk -F';' '{ print NF }' out)" 5
}

@test "hostile text stays text in pprof and in a flame graph" {
    report_of hostile -f pprof -o out.pb.gz
    go tool pprof -raw out.pb.gz >raw
    grep -F 'comm:[#a;b\n"c" \ \x1b[31m</script>' raw
    run -1 grep $'\033' raw
    report_of hostile -f flamegraph -o out.html
    use_flamegraph out.html 'search=(x'
    assert_json seen.json '.[0] | .images == 0, (.matches | length) == 5,
        (.title, .start[1:][].name | contains("<!--<img src=x>"))'
}

@test "colour is for terminals only, and NO_COLOR turns it off" {
    unset NO_COLOR
    on_terminal report "$SAMPLE" >coloured
    grep -q $'\033\[1mveth_xmit' coloured
    NO_COLOR=1 on_terminal report "$SAMPLE" >plain
    TERMINAL=dumb on_terminal report "$SAMPLE" >simple
    on_terminal report "$SAMPLE" -o file
    run -1 grep $'\033' plain simple file
    sed $'s/\033\[[0-9]*m//g' coloured | diff - plain
}

@test "binary output is refused on a terminal, and an unknown format anywhere" {
    run -2 on_terminal report "$SAMPLE" -f pprof
    assert_contains "$output" 'add -o FILE'
    echo kept >out
    run -2 "$STACKTAP" report "$SAMPLE" -f svg -o out
    assert_contains "$output" 'text, json, perf, folded, pprof, flamegraph'
    assert_equal "$(<out)" kept
}

@test "a full disk is an error, and a closed pipe is not" {
    for format in text json perf folded pprof flamegraph; do
        run -1 "$STACKTAP" report "$SAMPLE" -f "$format" -o /dev/full
        assert_contains "$output" 'No space left on device'
    done
    "$FIXTURES/synthesize" many 100000 >many.data
    "$STACKTAP" report many.data 2>err | head -n 1 >first
    [[ -s first && ! -s err ]]
}
