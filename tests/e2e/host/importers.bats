#!/usr/bin/env bats
# What other tools read from the output of a live run.
load ../helpers
load ../names

@test "the perf text of count and trace has each period where importers look, and the values" {
    for command in count trace; do
        "$STACKTAP" "$command" -f perf -o out "$NAMES/bfd-pie:a value" -- "$NAMES/bfd-pie" 990
        assert_equal "$(awk '/^[^#\t].*: +[0-9]+ [^ ]+:$/ { sum += $(NF - 1) } END { print sum }' out)" 990
        assert_equal "$(grep '^#' out | sort -u)" "# value=2"
    done
}

@test "pprof has the time, the duration and the period of a live run" {
    start sh -c 'while :; do :; done'
    before=$(date +%s%N)
    "$STACKTAP" count -f pprof -o out.pb.gz -d 1s -p "$PID" profile:hz:100
    after=$(date +%s%N)
    TZ=UTC go tool pprof -raw out.pb.gz >raw
    assert_equal "$(grep ^Period raw | xargs)" "PeriodType: cpu nanoseconds Period: 10000000"
    began=$(date +%s%N -d "$(sed -n 's/^Time: \(.*\) UTC$/\1/p' raw)")
    duration=$(go tool pprof -top out.pb.gz | sed -n 's/^Duration: \([0-9.]*\)s,.*/\1/p')
    assert_equal "$(jq -n "$before <= $began and $duration >= 1 and
        $began + ($duration - 0.01) * 1e9 <= $after")" true
}
