#!/usr/bin/env bash
# The size of a recording, the speed of `report` and the memory of both, beside perf, on a tight
# loop under 32 frames.
set -euo pipefail
# perf mounts tracefs if it finds none; keep that from the host.
[[ ${1:-} == --unshared ]] || exec unshare --mount bash "$0" --unshared
HITS=200000
PERF_HITS=15000
DEPTH=27 # with leaf, main and the C library's three

folder=$(mktemp -d)
event=stacktap_bench_$$
trap 'perf probe -q -d "$event:leaf" || true; rm -rf "$folder"' EXIT
cd "$folder"
cp "$FIXTURES/output-target" app
unset DEBUGINFOD_URLS
status=0

# judge WHAT FIGURE '<='|'>=' TARGET
judge() {
    local verdict=met
    jq -en "$2 $3 $4" >/dev/null || verdict=MISSED status=1
    printf '%-58s %9.2f  (target %s %s) %s\n' "$1" "$(jq -n "$2")" "$3" "$4" "$verdict"
}

# peak COMMAND...: prints its greatest resident size in KiB.
peak() {
    env time -f %M -o peak "$@" >/dev/null
    cat peak
}

# seconds COMMAND...: prints the median time of three runs.
seconds() {
    for _ in 1 2 3; do
        local start=${EPOCHREALTIME/[.,]/}
        "$@" >/dev/null 2>&1
        echo $((${EPOCHREALTIME/[.,]/} - start))
    done | jq -s 'sort[1] / 1e6'
}

record_short=$(peak "$STACKTAP" record -q ./app:leaf -o short.data -- ./app $HITS $DEPTH)
record_long=$(peak "$STACKTAP" record -q ./app:leaf -o long.data -- ./app $((HITS * 10)) $DEPTH)
report_short=$(peak "$STACKTAP" report -q short.data -f folded)
report_long=$(peak "$STACKTAP" report -q long.data -f folded)
report_seconds=$(seconds "$STACKTAP" report long.data -f folded)
delivered=$("$STACKTAP" report -q long.data --count -f json | jq -s last.delivered)
bytes="$(stat -c %s long.data) / $delivered"

perf --buildid-dir "$folder/ids" probe -q -x ./app --add "$event:leaf=leaf"
# A large buffer leaves perf script enough samples to outweigh its start-up.
perf record -q -m 128M --no-buildid-cache -e "$event:leaf" --call-graph dwarf -o perf.data -- \
    ./app $PERF_HITS $DEPTH
samples=$(perf script -F event -G 2>/dev/null | wc -l)
# Without --no-inline, perf script spends most of its time in addr2line.
script_seconds=$(seconds perf script --no-inline)

printf 'stacktap: %d of %d hits, %.0f hits/s in report -f folded\n' "$delivered" $((HITS * 10)) \
    "$(jq -n "$delivered / $report_seconds")"
printf 'perf:     %d of %d hits, %.0f hits/s in perf script --no-inline, %d bytes a hit\n' \
    "$samples" $PERF_HITS "$(jq -n "$samples / $script_seconds")" \
    $(($(stat -c %s perf.data) / samples))
judge 'hits that record lost' $((HITS * 10 - delivered)) '<=' 0
judge 'bytes a hit' "$bytes" '<=' 16
judge 'hits a second, report -f folded / perf script' \
    "($delivered / $report_seconds) / ($samples / $script_seconds)" '>=' 50
# The margin is for the noise in resident size.
judge 'peak memory of record, ten times the hits / once' "$record_long / $record_short" '<=' 1.1
judge 'peak memory of report, ten times the hits / once' "$report_long / $report_short" '<=' 1.1
exit $status
