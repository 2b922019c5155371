#!/usr/bin/env bash
# `symbolize` against llvm-symbolizer 19 on Debian's vmlinux, and how well they agree. Neither keeps
# a cache on disk; the file is in the page cache for both.
set -euo pipefail
cd "$(dirname "$0")/../.."
: "${STACKTAP:=build/stacktap}" "${FIXTURES:=build/fixtures}"
export STACKTAP
unset DEBUGINFOD_URLS
vmlinux=$(tests/vm/fetch-kernel 6.1)/vmlinux
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# measure LIST COMMAND...: prints "seconds kilobytes".
measure() {
    local start=$EPOCHREALTIME
    /usr/bin/time -f %M -o "$work/memory" "${@:2}" -e "$vmlinux" <"$1" >/dev/null
    echo "$start $EPOCHREALTIME $(<"$work/memory")" | awk '{ print $2 - $1, $3 }'
}

median() {
    cut -d' ' -f"$2" "$work/$1" | sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'
}

# report WHAT COLUMN DIVISOR UNIT TARGET
report() {
    awk -v what="$1" -v ours="$(median ours "$2")" -v theirs="$(median theirs "$2")" -v by="$3" \
        -v unit="$4" -v target="$5" 'BEGIN {
        printf "%-26s %7.2f %-2s  llvm-symbolizer %7.2f %-2s  ratio %.2f  target %.2f  %s\n", what,
            ours / by, unit, theirs / by, unit, ours / theirs, target,
            ours / theirs <= target ? "met" : "MISSED" }'
}

# race COUNT ROUNDS: the two take turns, so that noise falls on both.
race() {
    head -n "$1" "$work/addresses" >"$work/list"
    rm -f "$work"/{ours,theirs}
    for _ in $(seq "$2"); do
        measure "$work/list" "$STACKTAP" symbolize >>"$work/ours"
        measure "$work/list" llvm-symbolizer-19 >>"$work/theirs"
    done
}

# agree WHAT FILE COUNT
agree() {
    local verdict=met
    tests/compare-names "$2" "$3" >"$work/agreement" 2>&1 || verdict=MISSED
    printf '%-26s %s  target 99.9%%  %s\n' "$1" "$(tail -n 1 "$work/agreement")" "$verdict"
}

tests/compare-names --list "$vmlinux" 100000 >"$work/addresses"
cat "$vmlinux" >/dev/null
race 100000 3
report "100,000 addresses, time" 1 1 s 0.5
report "100,000 addresses, memory" 2 1024 MB 0.5
race 30 9
report "30 addresses, time" 1 1 s 1

libc=$("$STACKTAP" debuginfo "$(gcc -print-file-name=libc.so.6)" | awk '/^debug file:/ { print $3 }')
agree vmlinux "$vmlinux" 100000
agree libc "$libc" 20000
agree "C++ (libasan)" "$(gcc -print-file-name=libasan.so.8)" 20000
agree Rust "$FIXTURES/names/rust-v0" 20000
