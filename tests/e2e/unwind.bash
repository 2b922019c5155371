# shellcheck shell=bash
# For tests that hold both halves of the unwinder to one result. Load it after helpers.

# both_ways [--bpf] ARGUMENT...: traces under `--unwind copy` and `--unwind auto`, requires the same
# set of user stacks from both, and leaves the hits of both in `out`. Fixtures repeat their work
# $ROUNDS times. With --bpf, the run is made longer until BPF has unwound some of it.
both_ways() {
    local wanted=0 rounds
    [[ $1 != --bpf ]] || { wanted=1 && shift; }
    ROUNDS=2 "$STACKTAP" trace -f json -o copy.json --stack user --budget off --unwind copy "$@"
    assert_json copy.json 'summary | .unwound_in_bpf == 0 and .unwound_from_copy == .hits'
    for rounds in 8 40 400; do
        ROUNDS=$rounds "$STACKTAP" trace -f json -o auto.json --stack user --budget off --unwind auto "$@"
        (($(summary auto.json unwound_in_bpf) < wanted)) || break
    done
    assert_json auto.json "summary | .unwound_in_bpf >= $wanted and .delivered == .hits"
    assert_equal "$(distinct_stacks auto.json)" "$(distinct_stacks copy.json)"
    cat copy.json auto.json >out
}

# distinct_stacks FILE: addresses count only in files, since generated code moves from run to run.
distinct_stacks() {
    jq -c '.user // empty | [.end, (.frames[] | [.function, (select(.build_id) | .address), .frame_pointer])]' \
        "$1" | sort -u
}

# assert_starts FUNCTION...: every stack in `out` is complete and starts with just these.
assert_starts() {
    assert_complete out user
    # shellcheck disable=SC2016
    assert_json out 'stacks[].user | functions | join(" ") + " " | startswith($start)' \
        --arg start "$* "
}
