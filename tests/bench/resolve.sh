#!/usr/bin/env bash
# Resolving an inlined kernel function and its parameter, against `perf probe -D`. Neither attaches
# anything or keeps a cache on disk. The vmlinux is not the running kernel's, so stacktap is given it
# with -x; the search through its DWARF is the same.
set -euo pipefail
cd "$(dirname "$0")/../.."
: "${STACKTAP:=build/stacktap}"
unset DEBUGINFOD_URLS
vmlinux=$(tests/vm/fetch-kernel 6.1)/vmlinux
probe='tcp_push_pending_frames sk'
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# measure NAME COMMAND...
measure() {
    local start=$EPOCHREALTIME
    "${@:2}" >"$work/$1.out"
    echo "$start $EPOCHREALTIME" | awk '{ print $2 - $1 }' >>"$work/$1"
}

median() {
    sort -g "$work/$1" | sed -n 3p
}

cat "$vmlinux" >/dev/null
for _ in 1 2 3 4 5; do
    measure ours "$STACKTAP" trace --dry-run -x "$vmlinux" "$probe"
    measure theirs perf probe -k "$vmlinux" -D "$probe"
done
awk -v ours="$(median ours)" -v theirs="$(median theirs)" \
    -v our_sites="$(grep -c '^tcp_' "$work/ours.out")" \
    -v their_sites="$(grep -c '^p:' "$work/theirs.out")" 'BEGIN {
    printf "inlined kernel function  %.2f s, %d sites  perf probe %.2f s, %d sites  ", ours,
        our_sites, theirs, their_sites
    printf "ratio %.2f  target 0.50  %s\n", ours / theirs,
        ours / theirs <= 0.5 && our_sites == their_sites ? "met" : "MISSED" }'
