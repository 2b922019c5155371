# trace and count: selection, ending, stack options and errors.
load ../helpers
load ../calls

@test "ping's call of inet_pton has its inline chain and reaches the entry" {
    "$STACKTAP" trace libc:inet_pton -f json -o out -- ping -6 -c1 ::1
    assert_frames out user inet_pton gaih_inet getaddrinfo __libc_start_main
    assert_complete out user
    assert_json out 'stacks[0].user | (frame("gaih_inet") | .inlined and .line > 0),
        (frame("getaddrinfo") | .inlined == false and .offset > 0),
        (.frames[-1].object | endswith("/ping"))'
    assert_json out 'stacks[0] | .comm == "ping", .pid > 0, .pid == .tid, (.time_ns / 1e9 - now | fabs) < 600'
}

@test "the physical frames are those that gdb shows" {
    gdb -q -batch -ex 'set backtrace past-main' -ex 'break *leaf' -ex run \
        -ex 'frame apply all -q printf "pc %#lx\n", $pc' --args "$CALLS" -d 32 1 2>&1 |
        awk '$1 == "pc" { print $2 }' >expected
    (($(wc -l <expected) == 32))
    for mode in auto copy; do
        setarch -R "$STACKTAP" trace "$LEAF" --unwind "$mode" -f json -o out -- "$CALLS" -d 32 1
        jq -r '.user.frames[]? | select(.inlined | not).runtime_address' out | diff expected -
    done
}

@test "BPF and stack copies count the same 3,000 stacks, and merge none" {
    for mode in auto copy; do
        "$STACKTAP" count "$LEAF" --unwind "$mode" --buffer 128M --no-inline -f json -o "$mode" -- "$CALLS" -d 9 -s 3000 6000
        assert_accounted "$mode" 6000
        assert_json "$mode" '(stacks | length) == 3000, stacks[].count == 2'
    done
    assert_json copy 'summary | .unwound_from_copy == 6000, .unwound_in_bpf == 0'
    assert_json auto 'summary.unwound_in_bpf > 3000'
    assert_agree "$(grep -v summary auto | sort)" "$(grep -v summary copy | sort)"
}

@test "a loaded redis-server is unwound in BPF" {
    start redis-server --port 0 --unixsocket "$PWD/socket" --save '' >log
    wait_until test -S socket
    start_tracer count libjemalloc:malloc -p "$PID" --budget off -f json
    redis-benchmark -s socket -t set,lpush -n 5000 -q >/dev/null
    stop_tracer
    assert_accounted "$OUT"
    assert_complete "$OUT" user
    assert_json "$OUT" 'summary | .hits > 10000, .unwound_in_bpf >= 0.99 * .hits'
}

@test "a command's threads and children are all traced, after the first child has gone too" {
    # On one CPU the kernel switches straight from parent to child, and may swap their events.
    "$STACKTAP" count "$LEAF" -f json -o out -- taskset -c 0 sh -c '"$0" -c 4 -t 2 1000; "$0" 500' "$CALLS"
    assert_accounted out 6500
}

@test "each way to attach gives every hit of -p, and none of a twin process" {
    for features in '' -uprobe_multi -uprobe_multi,-tracefs; do
        rm -f go
        start "$CALLS" -g go -t 2 700 2>/dev/null
        start_calls -t 3 100
        STACKTAP_FEATURES=$features start_tracer count "$LEAF" "$CALLS:work" -p "$PID" --budget off -f json
        touch go
        wait_tracer
        assert_accounted "$OUT" 303
    done
}

@test "processes outside the selection get no breakpoint" {
    start_calls 1
    stranger=$PID
    start_calls 1
    start_tracer count "$LEAF" -p "$PID"
    has_breakpoint "$PID"
    has_no_breakpoint "$stranger"
    stop_tracer
    has_no_breakpoint "$PID"

    start_tracer count "$LEAF" -- "$CALLS" -g go 1
    wait_until grep -q ready "$ERR"
    has_breakpoint "$(child_of "$TRACER")"
    has_no_breakpoint "$stranger"
    stop_tracer
}

@test "a child of a -p process is not traced, and loses the breakpoint that it inherited" {
    start_calls -c 1 -l leave 50
    start_tracer count "$LEAF" -p "$PID" -f json
    touch go
    wait_until has_no_breakpoint "$(child_of "$PID")"
    has_breakpoint "$PID"
    touch leave
    wait_tracer
    assert_accounted "$OUT" 50
}

@test "-n and -d end a run, and its command" {
    for command in trace count; do
        "$STACKTAP" "$command" "$LEAF" -n 7 -f json -o out -- "$CALLS" -g "$PWD" -t 3 0
        assert_accounted out 7
        wait_until no_process_matches "-g $PWD"
    done
    "$STACKTAP" count "$LEAF" -d 300ms -f json -o out -- "$CALLS" -g "$PWD/never" 1
    assert_accounted out 0
    wait_until no_process_matches "-g $PWD"
}

@test "the exit status is the command's" {
    run -7 "$STACKTAP" trace libc:inet_pton -- sh -c 'exit 7'
    run -138 "$STACKTAP" trace libc:inet_pton -- sh -c 'kill -USR1 $$'
}

@test "a command inherits the descriptors, limits and signals that it would have untraced" {
    look='ls /proc/$$/fd; ulimit -Sn; grep "^Sig[BI]" /proc/self/status; env | grep -v "^_=" | sort'
    ulimit -Sn 1000
    sh -c "$look" >plain
    "$STACKTAP" count libc:malloc -o /dev/null -- sh -c "$look" >traced
    diff plain traced
}

@test "--stack and --max-stack shape the stacks" {
    for mode in auto copy; do
        "$STACKTAP" trace "$LEAF" --max-stack 5 --unwind "$mode" -f json -o out -- "$CALLS" -d 40 2
        assert_json out 'stacks[].user | .end == "max-stack", (.frames | length) == 5'
        "$STACKTAP" trace "$LEAF" --max-stack 40 --unwind "$mode" --no-inline -f json -o out -- "$CALLS" -d 40 2
        assert_json out 'stacks[].user | .end == "complete", (.frames | length) == 40'
    done
    "$STACKTAP" trace "$LEAF" --stack none -f json -o out -- "$CALLS" 2
    assert_json out '(stacks | length) == 2, (stacks[] | has("user") or has("kernel") | not)'
}

@test "with no room for unwind tables, stacks are still complete" {
    STACKTAP_TABLE_MEMORY=16K "$STACKTAP" count "$LEAF" -f json -o out -- "$CALLS" 50
    assert_accounted out 50
    assert_complete out user
    assert_json out 'summary.unwound_from_copy > 0'
}

@test "bad input names the cause and the fix" {
    run -1 "$STACKTAP" trace libc:inet_ptom -- true
    assert_contains "$output" "did you mean: inet_pton"
    run -1 "$STACKTAP" trace ./absent:main -- true
    assert_contains "$output" absent
    run -1 "$STACKTAP" trace libc:malloc -- no-such-command
    assert_contains "$output" 'not found in PATH'
    printf '#!/no/such/shell\n' >script && chmod +x script
    run -1 "$STACKTAP" trace libc:malloc -- ./script
    assert_contains "$output" 'cannot run ./script'
    true &
    wait $!
    run -1 "$STACKTAP" trace libc:malloc -p $!
    assert_contains "$output" "no process $!"
    run -1 setpriv --bounding-set -all --inh-caps -all "$STACKTAP" trace libc:malloc -- true
    assert_contains "$output" CAP_BPF
    STACKTAP_FEATURES=-kprobes run -1 "$STACKTAP" trace vfs_read -- true
    assert_contains "$output" kprobes
    run -2 "$STACKTAP" trace libc:malloc -p 1 -- true
    run -2 "$STACKTAP" trace libc:malloc --stak user -- true
    assert_contains "$output" --stack
    run -2 "$STACKTAP" count
}

@test "under sudo, stacktap says who the command runs as" {
    SUDO_USER=nobody run -0 "$STACKTAP" trace libc:inet_pton -- true
    assert_contains "$output" "true runs as $(id -un)"
}

@test "a capture that uses every thread is clean under ASan and UBSan" {
    start_calls -t 2 -s 50 -q 1000 0
    STACKTAP=$STACKTAP_SANITIZED start_tracer count "$LEAF rest" "$CALLS:quiet%return \$duration" -p "$PID" -i 300ms -f json
    touch go
    wait_until grep -q throttling "$ERR"
    stop_tracer
    assert_accounted --lost any "$OUT"
    "$STACKTAP_SANITIZED" trace "$LEAF number" --unwind copy -f json -o out -- "$CALLS" -c 2 20
    assert_accounted out 60
}
