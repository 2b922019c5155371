# shellcheck shell=bash
# For tests that require the same stacks from the BPF unwinder and from a copy of the stack. Load it
# after helpers.

# both_ways [--bpf] ARGUMENT...: traces under `--unwind copy` and `--unwind auto`, requires every hit
# and the same set of user stacks from both, and leaves the hits of both in `out`. Fixtures repeat
# their work $ROUNDS times. With --bpf, mostly_in_bpf must hold too. BPF may get its tables late,
# so the run is made longer until it does.
both_ways() {
    local in_bpf=false rounds
    local trace=("$STACKTAP" trace -f json --stack user --budget off --buffer 32M)
    [[ $1 != --bpf ]] || { in_bpf=true && shift; }
    ROUNDS=2 "${trace[@]}" -o copy.json --unwind copy "$@"
    assert_accounted copy.json
    assert_json copy.json 'summary | .hits > 0, .unwound_in_bpf == 0, .unwound_from_copy == .hits'
    for rounds in 8 60 600; do
        ROUNDS=$rounds "${trace[@]}" -o auto.json --unwind auto "$@"
        assert_accounted auto.json
        if ! $in_bpf || mostly_in_bpf auto.json 2>/dev/null; then
            break
        fi
    done
    if $in_bpf; then
        mostly_in_bpf auto.json
    fi
    assert_agree "$(distinct_stacks auto.json)" "$(distinct_stacks copy.json)"
    cat copy.json auto.json >out
}

# mostly_in_bpf FILE: BPF unwound 90% of the hits. Fewer were copied than the rarest stack has, so
# BPF unwound every distinct stack at least once.
mostly_in_bpf() {
    tail -n 1 "$1" >last.json
    # shellcheck disable=SC2016
    assert_json last.json 'summary | .unwound_in_bpf >= 0.9 * .hits, .hits - .unwound_in_bpf < $rarest' \
        --argjson rarest "$(stack_of_each_hit "$1" | sort | uniq -c | awk '{ print $1 }' | sort -n | sed -n 1p)"
}

# stack_of_each_hit FILE: leaves out addresses in generated code, which moves from run to run.
stack_of_each_hit() {
    jq -c '.user // empty | [.end, (.frames[] | [.function, (select(.build_id) | .address), .frame_pointer])]' \
        "$1"
}

distinct_stacks() {
    stack_of_each_hit "$1" | sort -u
}

# assert_starts FUNCTION...: every stack in `out` is complete and starts with just these.
assert_starts() {
    assert_complete out user
    # shellcheck disable=SC2016
    assert_json out 'stacks[].user | functions | join(" ") + " " | startswith($start)' \
        --arg start "$* "
}
