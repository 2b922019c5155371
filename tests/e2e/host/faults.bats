# Accounting under pressure, the budget, and runs that end abruptly.
load ../helpers
load ../calls

# A record of a hit without frames, to keep floods cheap to check.
BARE=(--stack none -f json --budget off)

# A probe that was disarmed for good could have hits in two intervals at most.
leaf_was_armed_again() {
    (($(grep -c "\"probe\": *\"$LEAF\"" "$OUT") > 3))
}

# tracefs_events_of PID: prints how many uprobe events that stacktap has in tracefs.
tracefs_events_of() {
    unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing 2>/dev/null
        cat /sys/kernel/tracing/uprobe_events' >events || return
    awk -v group="stacktap_.*_$1/" '$0 ~ group { count++ } END { print count + 0 }' events
}

# is_unloaded PROGRAM-ID: any other failure of bpftool is no proof.
is_unloaded() {
    [[ $(bpftool prog show id "$1" 2>&1) == *'No such file or directory'* ]]
}

@test "many threads and the smallest ring: the summary adds up" {
    for mode in auto copy; do
        "$STACKTAP" trace "$LEAF" --buffer 4K --unwind "$mode" --max-stack 2 -f json -o out -- "$CALLS" -t 16 2000
        assert_accounted --lost some out 32000
    done
}

@test "a stopped tracer loses hits, says so, and resumes" {
    start_calls -l leave 20000
    start_tracer trace "$LEAF" -p "$PID" --buffer 64K "${BARE[@]}"
    kill -STOP "$TRACER"
    touch go
    assert_equal "$(made calls)" 20000
    kill -CONT "$TRACER"
    touch leave
    wait_tracer
    assert_accounted --lost some "$OUT" 20000
    assert_json "$OUT" 'summary.delivered > 0'
    assert_contains "$(tr -d , <"$ERR")" " $(summary "$OUT" lost) lost"
}

@test "a blocked pipe neither holds up the target nor spoils the summary" {
    mkfifo pipe
    start_calls 30000
    target=$PID
    start sh -c 'exec <pipe; until [ -e read ]; do sleep 0.05; done; exec cat >out'
    start_tracer trace "$LEAF" -p "$target" -o pipe "${BARE[@]}"
    touch go
    assert_equal "$(made calls)" 30000
    touch read
    wait_tracer
    wait "$PID"
    assert_accounted out 30000
}

@test "when the count buffer is full, hits go through the ring or are counted as lost" {
    "$STACKTAP" count "$LEAF" --buffer 4K --max-stack 4 -f json -o out -- "$CALLS" -d 9 -s 2000 -t 4 4000
    assert_accounted --lost any out 16000
    # The 8 KiB of that buffer hold fewer than a hundred stacks.
    assert_json out '(stacks | length) > 100'
}

@test "--max-rate skips the rest, and counts them" {
    "$STACKTAP" trace "$LEAF" --max-rate 100 -f json -o out -- "$CALLS" -t 4 20000
    assert_accounted --skipped some out 80000
    assert_json out '(stacks | (last.time_ns - first.time_ns) / 1e9) as $seconds | summary |
        .delivered > 0, .delivered <= 100 * $seconds + 10'
}

@test "the budget throttles a hot probe, says so, and leaves a quiet one alone" {
    start_calls -q 2000000 0
    start_tracer count "$LEAF" "$CALLS:quiet" -p "$PID" -i 300ms -f json
    touch go
    wait_until grep -q "throttling $LEAF" "$ERR"
    wait_until has_no_breakpoint "$PID"
    wait_until leaf_was_armed_again
    kill "$PID"
    wait_tracer
    assert_accounted "$OUT"
    assert_json "$OUT" '(stacks | map(select(.probe | endswith("quiet")).count) | add) == $quiet,
        summary.hits < $calls, (summary.probes | (.[0].armed_share | . > 0 and . < 1), .[1].armed_share == 1)' \
        --argjson quiet "$(made quiet)" --argjson calls "$(made calls)"
}

@test "a command is throttled only if a budget is given, and is armed again" {
    "$STACKTAP" count "$LEAF" -f json -o out -- "$CALLS" 200000
    assert_accounted out 200000
    start_tracer count "$LEAF" --budget 10 -i 300ms -f json -- "$CALLS" 0
    wait_until grep -q throttling "$ERR"
    command=$(child_of "$TRACER")
    wait_until has_no_breakpoint "$command"
    wait_until leaf_was_armed_again
    stop_tracer
    assert_accounted "$OUT"
    assert_json "$OUT" 'summary.probes[0].armed_share | . > 0 and . < 1'
}

@test "two tracers share a target" {
    start_calls -t 2 5000
    start_tracer count "$LEAF" -p "$PID" "${BARE[@]}"
    first=$TRACER first_out=$OUT
    start_tracer trace "$LEAF" -p "$PID" "${BARE[@]}"
    touch go
    wait_tracer
    wait "$first"
    assert_accounted "$first_out" 10000
    assert_accounted "$OUT" 10000
}

@test "SIGKILL leaves no breakpoint and no program, and the next run removes the tracefs event" {
    start_tracer count "$LEAF" -- "$CALLS" -g go 100
    wait_until grep -q ready "$ERR"
    command=$(child_of "$TRACER") killed=$TRACER
    programs=$(awk '/^prog_id/ { print $2 }' "/proc/$killed"/fdinfo/* | sort -u)
    [[ -n $programs ]]
    for program in $programs; do
        bpftool prog show id "$program"
    done
    kill -KILL "$killed"
    wait_until has_no_breakpoint "$command"
    for program in $programs; do
        wait_until is_unloaded "$program"
    done
    touch go
    wait_until grep -q '"calls": 100' "$ERR"
    assert_equal "$(tracefs_events_of "$killed")" 1
    "$STACKTAP" count "$LEAF" -- true
    assert_equal "$(tracefs_events_of "$killed")" 0
}

@test "SIGKILL at any moment leaves no command waiting" {
    for delay in 0.01 0.03 0.06 0.1 0.15 0.2 0.3 0.5; do
        start "$STACKTAP" count "$LEAF" -- "$CALLS" -g "$PWD" 1000 2>/dev/null
        sleep "$delay"
        kill -KILL "$PID" || true
        wait_until no_process_matches "-g $PWD 1000"
    done
    "$STACKTAP" count "$LEAF" -- true
}

@test "a closed pipe ends a flood quietly" {
    start_calls 0
    touch go
    run -0 bash -c 'set -o pipefail; "$0" trace "$1" -p "$2" --budget off -q 2>err | head -n 1' "$STACKTAP" "$LEAF" "$PID"
    assert_equal "$(grep -v attached err)" ''
    [[ $output == [0-9]*" calls $PID "*"$LEAF"* ]]
    has_no_breakpoint "$PID"
}

@test "a full disk ends a flood with an error" {
    run -1 "$STACKTAP" trace "$LEAF" -o /dev/full -- "$CALLS" 0
    assert_contains "$output" 'No space left'
}

@test "Ctrl-C under a flood gives whole output that adds up" {
    start_calls -t 2 0
    start_tracer trace "$LEAF" -p "$PID" --buffer 64K "${BARE[@]}"
    touch go
    wait_until test -s "$OUT"
    stop_tracer
    tail -n 1 "$OUT" >last
    assert_json last 'summary | .hits == .delivered + .lost + .skipped, .delivered == $lines - 1' --argjson lines "$(wc -l <"$OUT")"
    has_no_breakpoint "$PID"
}
