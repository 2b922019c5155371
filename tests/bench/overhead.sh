#!/usr/bin/env bash
# What one hit costs the traced thread, trap included: the time of a tight loop of calls under each
# tracer, less its time untraced. The tracers take turns, and each figure is the median of its rounds.
set -euo pipefail
# shellcheck source=tests/bench/lib.sh
source "$(dirname "$0")/lib.sh"
with_tracefs "$0"
: "${ROUNDS:=5}" "${CALLS:=400000}"
program=$FIXTURES/calls
offset=$("$STACKTAP" symbolize -f json -e "$program" "$(nm "$program" | awk '$3 == "leaf" { print $1 }')" |
    jq -r '.frames[-1].file_offset')
ours=(-p @PID --budget off -q)

# loop NAME PROGRAM [TRACER...]: adds the nanoseconds of a call, with the options in $shape.
loop() {
    rm -f "$work"/{gate,target}
    "$2" "${shape[@]}" -g "$work/gate" "$CALLS" 2>"$work/target" &
    target=$!
    await "$work/target" ready
    (($# == 2)) || start_tracer "${@:3}"
    touch "$work/gate"
    wait "$target"
    (($# == 2)) || stop_tracer
    tail -n 1 "$work/target" | jq '.ns / .calls' >>"$work/$1"
}

# cost NAME: in microseconds.
cost() {
    awk -v traced="$(median "$1")" -v bare="$(median bare)" 'BEGIN { print (traced - bare) / 1000 }'
}

# note_loss FILE: counts the calls that its summary does not show as delivered.
note_loss() {
    jq "select(.type == \"summary\") | $CALLS - .delivered" "$1" >>"$work/lost"
}

count_round() {
    loop bare "$program"
    loop empty "$program" "$FIXTURES/empty-probe" "$program" "$offset" @PID
    loop count "$program" "$STACKTAP" count "$program:leaf" "${ours[@]}" -f json --no-inline
    note_loss "$work/tracer.out"
    BPFTRACE_MAP_KEYS_MAX=16384 loop bpftrace "$program-fp" bpftrace -p @PID \
        -e "uprobe:$program-fp:leaf { @[ustack] = count(); } END { clear(@); }"
}

other_round() {
    loop record "$program" "$STACKTAP" record "$program:leaf" "${ours[@]}" -o "$work/recording"
    "$STACKTAP" report "$work/recording" --count -f json -q >"$work/report"
    note_loss "$work/report"
    loop false "$program" "$STACKTAP" count "$program:leaf if number < 0" "${ours[@]}"
}

for case in 32:1:2 8:1:0 128:1:0 32:10000:0; do
    IFS=: read -r frames stacks limit <<<"$case"
    shape=(-d "$frames" -s "$stacks")
    rm -f "$work"/{bare,empty,count,bpftrace}
    for _ in $(seq "$ROUNDS"); do
        count_round
        ((limit == 0)) || other_round
    done
    what="count, $frames frames, $stacks distinct"
    compare "$what" us "$(cost count)" "empty probe" "$(cost empty)" "$limit"
    compare "$what" us "$(cost count)" bpftrace "$(cost bpftrace)" $((limit > 0))
    if ((limit)); then
        compare "record, $frames frames" us "$(cost record)" "empty probe" "$(cost empty)" 2.2
        compare "a false condition" us "$(cost false)" "empty probe" "$(cost empty)" 1.15
    fi
done
awk '{ lost += $1 } END { print "hits lost in all rounds:", lost, " target 0 ", lost ? "MISSED" : "met" }' "$work/lost"
