# The ways around what Linux 5.15 lacks, forced on this kernel.
load ../helpers
load ../calls

LIKE_5_15=-loops,-fentry,-kprobe_multi,-uprobe_multi,-sparse_maps,-large_values

# assert_tracer_maps FILTER: on the list of $TRACER's maps, as the kernel describes them.
assert_tracer_maps() {
    local id
    { grep -sh ^map_id: "/proc/$TRACER"/fdinfo/* || true; } | sort -u | while read -r _ id; do
        PATH=$PATH:/usr/sbin bpftool --json map show id "$id"
    done >maps
    assert_json maps "$1"
}

@test "with preallocated maps and small count buffers, calls are paired and counted, in little memory" {
    start_calls 500
    STACKTAP_FEATURES=$LIKE_5_15 start_tracer count "$LEAF%return \$duration" -p "$PID" --budget off -f json
    assert_tracer_maps '(map(select(.type == "hash").flags) | unique) == [0],
        (map(.bytes_value) | max | . > 1048576 and . <= 4194304),
        (map(.bytes_memlock) | add | . > 0 and . < 64 * 1048576)'
    touch go
    wait_tracer
    assert_accounted "$OUT" 500
    assert_complete "$OUT" user
}

@test "without sparse maps no memory is set aside for unwind tables, and stacks are copied" {
    start_calls 500
    STACKTAP_FEATURES=-sparse_maps start_tracer count "$LEAF" -p "$PID" --budget off -f json
    assert_tracer_maps 'map(.bytes_memlock) | add | . > 0 and . < 64 * 1048576'
    touch go
    wait_tracer
    assert_accounted "$OUT" 500
    assert_complete "$OUT" user
    assert_json "$OUT" 'summary | .unwound_from_copy == 500'
}

@test "doctor loads the programs that way too, and says what it costs" {
    STACKTAP_FEATURES=$LIKE_5_15 run -0 "$STACKTAP" doctor
    assert_contains "$output" "ok    BPF            stacktap's programs load"
    assert_contains "$output" "note  sparse_maps"
    assert_contains "$output" "note  large_values"
}
