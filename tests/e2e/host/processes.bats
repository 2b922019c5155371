# An address is resolved with the mappings that its process had at the time of the hit.
load ../helpers
load ../unwind

LIVES=$FIXTURES/lives
CHAIN=$FIXTURES/chain-plain

# start_waiting COMMAND...: returns once the program says that it is ready.
start_waiting() {
    rm -f go ready
    start "$@" >ready
    wait_until test -s ready
}

@test "200 processes that are gone before the tracer sees their one hit" {
    for mode in copy auto; do
        rm -f go finished
        # shellcheck disable=SC2016
        start_tracer trace -f json --stack user --budget off --unwind "$mode" "$CHAIN:leaf" -- bash -c '
            until [[ -e go ]]; do sleep 0.02; done
            for ((i = 0; i < 200; i++)); do "$0"; done; touch finished' "$CHAIN"
        kill -STOP "$TRACER"
        touch go
        wait_until test -e finished
        kill -CONT "$TRACER"
        wait_tracer
        cp "$OUT" out
        assert_accounted out 200
        assert_json out 'stacks | map(.pid) | unique | length == 200'
        assert_starts leaf b a main
    done
}

@test "a library loaded where another was, and then exec" {
    both_ways --bpf "$LIVES:leaf" "$CHAIN:leaf" -- \
        "$LIVES" reuse "$FIXTURES"/plugin-{one,two}.so "$CHAIN" >addresses
    assert_equal "$(head -n 4 addresses | sort -u | wc -l)" 1
    assert_complete out user
    for file in copy.json auto.json; do
        assert_json "$file" 'stacks | (length / 3) as $rounds |
            map(.user.frames[3] | [.function, (.object | split("/") | last)]) ==
            [range($rounds) | ["in_one", "plugin-one.so"], ["in_two", "plugin-two.so"]] +
            [range($rounds) | ["main", "chain-plain"]]'
    done
}

@test "a program that is replaced while it runs, before or after the attach" {
    for mode in copy auto; do
        for moment in before after; do
            cp "$LIVES" program
            cp "$FIXTURES/chain-renamed" new
            ROUNDS=8 start_waiting ./program wait go
            [[ $moment == after ]] || mv new program
            start_tracer trace -f json --stack user --budget off --unwind "$mode" -p "$PID" libc:getpgid
            [[ $moment == before ]] || mv new program
            touch go
            wait_tracer
            assert_accounted "$OUT" 8
            assert_complete "$OUT" user
            assert_json "$OUT" 'stacks[].user.frames[1] | .function == "main" and (.file | endswith("lives.c"))'
        done
    done
}

@test "a program that runs from a memfd" {
    touch go
    both_ways --bpf libc:getpgid -- "$LIVES" memfd "$LIVES" wait go
    assert_starts getpgid main
    assert_json out 'stacks[].user.frames[1].object | test("memfd:copy")'
}

@test "-p takes old and new threads of its process, and no other process" {
    for mode in copy auto; do
        start_waiting "$LIVES" threads
        other=$PID
        start_waiting "$LIVES" threads
        start_tracer trace -f json --stack user --budget off --unwind "$mode" -p "$PID" "$LIVES:leaf"
        touch go
        wait_tracer
        wait "$other"
        cp "$OUT" out
        assert_accounted out 400
        assert_json out "stacks | all(.pid == $PID), (group_by(.tid) | map(length) == [100, 100, 100, 100])"
        assert_starts leaf b a worker start_thread
    done
}
