# What a run of weeks needs: files, ids, sites and pending calls are let go, under overload too.
load ../helpers

CHURN=$FIXTURES/churn
SMALL=$FIXTURES/small-frame.so
LARGE=$FIXTURES/large-frame.so
# About 2 KiB of values, so that few hits fill the queue.
WIDE="$CHURN:wide number a=text b=text c=text d=text e=text f=text g=text h=text"

# held PATTERN: how many descriptors and mappings of files with such a name the tracer has.
held() {
    { find "/proc/$TRACER/fd" -type l -printf '%l\n' 2>/dev/null; cat "/proc/$TRACER/maps"; } |
        awk -v pattern="$1" '$0 ~ pattern { count++ } END { print count + 0 }'
}

holds_none() {
    (($(held "$1") == 0))
}

holds_some() {
    (($(held "$1") > 0))
}

# has_said COUNT TEXT
has_said() {
    (($(grep -c "$2" "$ERR") >= $1))
}

# open_gates FIRST LAST: lets the Nth load go on once N files have been probed.
open_gates() {
    local number
    for number in $(seq "$1" "$2"); do
        wait_until has_said "$number" 'now probing'
        touch "gate$number"
    done
}

# start_late_reader: copies the FIFO "pipe" to "out", but only once the file "read" exists.
start_late_reader() {
    mkfifo pipe
    start sh -c 'exec <pipe; until [ -e read ]; do sleep 0.05; done; exec cat >out'
    READER=$PID
}

@test "count -i lets go of unloaded files, and their ids serve other files with other rules" {
    STACKTAP_FILE_IDS=24 start_tracer count "$CHURN:tick" -i 500ms -f json -- "$CHURN" pace 10 \
        plugins "$SMALL" 30 10 mark first await again plugins "$LARGE" 12 20
    wait_until test -e first
    holds_some /plugin-
    wait_until holds_none /plugin-
    touch again
    wait_tracer
    assert_accounted "$OUT" 540
    assert_complete "$OUT" user
    assert_json "$OUT" 'def hits($name): [stacks[] | select(.user | in_order(
            ["tick", $name, "enter", "call_through", "main"])).count] | add;
        hits("small_frame") == 300, hits("large_frame") == 240'
    # The first 30 files used up the ids, and had at most 19 tables: too few for so many.
    assert_json "$OUT" 'summary.unwound_in_bpf > 19 * 10'
}

@test "files are let go while the reader takes nothing, and the hits that did not fit are lost" {
    start_late_reader
    start_tracer trace "$WIDE" --buffer 4M -f json -v -o pipe -- "$CHURN" pace 10 flood 100 400 \
        plugins "$SMALL" 30 1 mark churned await leave
    wait_until test -e churned
    holds_some /plugin-
    wait_until holds_none /plugin-
    touch leave read
    wait_tracer
    wait "$READER"
    assert_accounted --lost some out 40000
    grep -q ' [1-9][0-9]* in the queue' "$ERR"
}

@test "count -i loses nothing while its reader takes nothing" {
    start_late_reader
    start_tracer count "$WIDE" --buffer 16M -i 20ms --stack none -f json -o pipe -- "$CHURN" \
        pace 20 flood 150 400 mark flooded
    wait_until test -e flooded
    touch read
    wait_tracer
    wait "$READER"
    assert_accounted out 60000
    assert_json out 'stacks | group_by(.values.number) | length == 400, map(map(.count) | add)[] == 150'
}

@test "a library that is deployed again and again is probed each time, in the same few sites" {
    cp "$SMALL" libapp.so
    steps=()
    for number in {1..10}; do
        steps+=(deploy "$SMALL" ./libapp.so "gate$number")
    done
    STACKTAP_LATE_SITES=3 start_tracer trace "$PWD/libapp.so:enter callback" -f json -v -- \
        "$CHURN" "${steps[@]}" await leave
    open_gates 1 10
    # The newest copy has not been deleted, so it keeps its probe.
    wait_until has_said 9 'no longer probing'
    touch leave
    wait_tracer
    assert_accounted "$OUT" 50
    assert_frames "$OUT" user enter call_through main
}

@test "when sites run short, files that nobody maps give theirs up, and get them back when mapped" {
    mkdir v{0..7}
    cp "$SMALL" v0/libapp.so
    steps=()
    for version in {1..7}; do
        steps+=(deploy "$SMALL" "v$version/libapp.so" "gate$version")
    done
    LD_LIBRARY_PATH=$PWD/v0 STACKTAP_LATE_SITES=3 start_tracer trace libapp:enter -f json -v -- \
        "$CHURN" "${steps[@]}" await again load ./evicted.so gate8
    open_gates 1 7
    evicted=$(sed -n '0,/no longer probing /s/.*no longer probing //p' "$ERR")
    ln -s "$evicted" evicted.so
    touch again
    open_gates 8 8
    wait_tracer
    assert_accounted "$OUT" 40
    grep -q 'libapp.so is not probed until there is room' "$ERR"
    has_said 2 "now probing $evicted"
}

@test "calls that never return give way to new ones, and count as missed" {
    start_tracer count "$CHURN:attempt%return \$duration" --stack none -f json -o out -- \
        "$CHURN" abandon 200000 mark abandoned await go attempt 1000
    wait_until test -e abandoned
    # Eviction is done in user space, which such a flood can outrun for a moment.
    sleep 2
    touch go
    wait_tracer
    assert_accounted out 1000
    assert_json out 'summary.missed | . >= 200000 - 131072, . <= 200000 - 65536'
}

@test "a table that only BPF uses is not evicted for those of files that came later" {
    "$STACKTAP" count "$CHURN:tick" -v -o /dev/null -- "$CHURN" pace 50 hot "$LARGE" 0 2>err
    kib=$(sed -nE 's/.* unwind tables in ([0-9]+) KiB.*/\1/p' err)
    # Room for four copies of one page each, and for a few more once the loader's table has gone.
    STACKTAP_TABLE_MEMORY=$((kib + 16))K "$STACKTAP" count "$CHURN:tick" -f json -o out -- \
        "$CHURN" pace 250 hot "$LARGE" 100 plugins "$SMALL" 30 1
    assert_accounted out 3033
    # One for each copy, and the first few of the hot one.
    assert_json out 'summary.unwound_from_copy <= 33'
}

@test "a probed file that is touched keeps one probe, and one that is written over gets a new one" {
    cp "$SMALL" libapp.so
    start_tracer count ./libapp.so:enter -v -f json -- sh -c '
        "$0" load ./libapp.so . && touch libapp.so && "$0" load ./libapp.so gate1 &&
        cp "$1" libapp.so && "$0" load ./libapp.so gate2 &&
        touch libapp.so && "$0" load ./libapp.so gate3' "$CHURN" "$LARGE"
    open_gates 1 3
    wait_tracer
    assert_accounted "$OUT" 20
}

@test "each interval bears the time at which it ended, however late it is read" {
    start_late_reader
    start_tracer count "$WIDE" -i 200ms --stack none -f json -o pipe -- "$CHURN" \
        pace 100 flood 20 100 mark flooded
    wait_until test -e flooded
    now=$EPOCHREALTIME
    touch read
    wait_tracer
    wait "$READER"
    assert_accounted out 2000
    assert_json out '[stacks[].time_ns / 1e9 | select(. < $now)] | unique | length >= 5' --argjson now "$now"
}
