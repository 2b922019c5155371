# shellcheck shell=bash
# For tests on the `tasks` fixture. Load it after helpers.
TASKS=$FIXTURES/tasks
TICK=$TASKS:tick

# assert_pid_follows HITS STEP...: -p sees that many ticks of a process that takes those steps. The
# tracer starts at the step `mark ready`, and the file "go" exists once it has attached.
assert_pid_follows() {
    rm -f ready go
    start "$TASKS" "${@:2}"
    wait_until test -e ready
    start_tracer count "$TICK" -p "$PID" --budget off -f json
    touch go
    wait_tracer
    assert_accounted "$OUT" "$1"
    assert_complete "$OUT" user
}

assert_pid_outlives_threads() {
    assert_pid_follows 10 hand-over mark ready await go tick 10
    assert_pid_follows 15 mark ready await go tick 5 hand-over exec tick 10
    if printf '%s\n' 6.12 "$(uname -r)" | sort -CV; then
        assert_pid_follows 310 mark ready await go tick 5 churn 300 tick 5
        assert_pid_follows 20 hand-over mark ready await go hand-over exec tick 10 hand-over exec tick 10
    else
        assert_pid_warns_of_churn
    fi
}

# An older kernel leaves gaps while the oldest thread keeps changing.
assert_pid_warns_of_churn() {
    rm -f ready go
    start "$TASKS" mark ready await go churn 300 name after mark churned await recovered tick 5
    wait_until test -e ready
    start_tracer trace "$TICK" -p "$PID" --budget off -f json
    touch go
    wait_until test -e churned
    wait_until grep -q 'without its first thread' "$ERR"
    sleep 1
    touch recovered
    wait_tracer
    assert_json "$OUT" '[.[] | select(.comm == "after")] | length == 5'
}
