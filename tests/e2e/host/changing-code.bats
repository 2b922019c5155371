# A frame is named for the code that was there at the hit: generated, moved or since overwritten.
load ../helpers

JIT=$FIXTURES/tiny-jit
MOVER=$FIXTURES/text-mover

teardown() {
    end_started
    [[ ! -e maps ]] || xargs rm -f <maps
}

# callers FILE: the hits under each function that called the probed one, as "name=hits ...".
callers() {
    jq -rs 'map(select(.user) | [.user.frames[1].function // "unknown", .count // 1]) |
        group_by(.[0]) | map("\(.[0][0])=\(map(.[1]) | add)") | join(" ")' "$1"
}

# assert_jit_callers EXPECTED STEP...: in every way of capturing, side by side.
assert_jit_callers() {
    local options=(--budget off "$JIT:tick" -- "$JIT" "${@:2}") pids=() pid file
    start "$STACKTAP" count -f json -o count.json "${options[@]}" && pids+=("$PID")
    start "$STACKTAP" trace -f json -o trace.json "${options[@]}" && pids+=("$PID")
    start "$STACKTAP" record -o recording --unwind copy "${options[@]}" && pids+=("$PID")
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    "$STACKTAP" report -f json recording >report.json
    for file in count.json trace.json report.json; do
        assert_equal "$file: $(callers "$file")" "$file: $1"
    done
}

@test "JIT: an address that is reused has the name that it had at each hit" {
    assert_jit_callers "first=5 second=7 third=3" +first 5 pause +second 7 +third 3
}

@test "JIT: a child has its own functions, and those that it inherited as of the fork" {
    assert_jit_callers "after=2 before=8 child=7" +before 5 pause fork 3 pause +child pause 7 end +after 2
}

@test "JIT: an earlier process's perf map gives no names" {
    assert_jit_callers "unknown=5" stale 5
    assert_jit_callers "fresh=2" stale pause +fresh 2
}

@test "JIT: the names of a program do not outlast its exec" {
    assert_jit_callers "old=5 unknown=3" +old 5 pause pause exec pause pause pause 3
}

@test "JIT: a map that is written anew names earlier hits, unless the former one disagrees" {
    jit_count() {
        "$STACKTAP" count -f json -o "$1" --budget off "$JIT:tick" -- "$JIT" "${@:2}"
    }
    start jit_count silent dump 5 pause pause dump +late 2 && pids=("$PID")
    start jit_count agrees +same 5 pause pause dump +same 2 && pids+=("$PID")
    start jit_count differs +old pause 5 dump +new && pids+=("$PID")
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    assert_equal "$(callers silent)" late=7
    assert_equal "$(callers agrees)" same=7
    [[ $(callers differs) =~ ^(old|unknown)=5$ ]]
}

@test "JIT: a map that takes the place of a renamed one is read" {
    "$STACKTAP" trace -f json -o out "$JIT:tick" -- "$JIT" +old 1 pause rotate +new pause pause 2
    assert_equal "$(callers out)" "new=2 old=1"
}

start_mover() {
    start "$MOVER" "$1" 6000 >ready
    wait_until test -s ready
}

@test "moved text is named and unwound from its file" {
    for way in mremap mmap; do
        start_mover "$way"
        "$STACKTAP" trace -f json -o running libc:getppid -p "$PID" -n 3 2>err
        run -1 grep anonymous err
        "$STACKTAP" trace -f json -o command libc:getppid -- "$MOVER" "$way" 30
        for file in running command; do
            assert_complete "$file" user
            assert_json "$file" 'stacks[].user | functions[1:4] == ["inner", "outer", "main"],
                all(.frames[]; .frame_pointer | not)'
        done
    done
}

@test "memory that differs from the file's code is not named from the file" {
    start_mover altered
    "$STACKTAP" trace -f json -o out libc:getppid -p "$PID" -n 3
    assert_json out 'stacks[].user.frames[1] | .object == "[jit]" and .function == null'
}

@test "a probe in moved text is warned of" {
    start_mover mremap
    "$STACKTAP" count "$MOVER:inner" -p "$PID" -d 100ms 2>err
    assert_contains "$(<err)" "process $PID has anonymous memory in the place of probed code"
}

@test "a child that dies of a copied breakpoint has the cause named" {
    for way in mremap mmap; do
        # shellcheck disable=SC2016
        "$STACKTAP" count "$MOVER:inner" -- bash -c 'ulimit -c 0; "$0" "$1" 1; echo $? >status' \
            "$MOVER" "$way" 2>err
        assert_equal "$(<status)" 133
        assert_contains "$(<err)" "huge pages"
    done
}

@test "node is not started with probes in code that it would move" {
    node=$(realpath "$(command -v node)")
    readelf -SW "$node" >sections
    grep -q lpstub sections || skip "this node cannot move its code"
    grep -qv '\[never\]' /sys/kernel/mm/transparent_hugepage/enabled || skip "no huge pages here"
    run -1 "$STACKTAP" count "$node:uv_run" -- "$node" --use-largepages=on -e 'console.log(6 * 7)'
    assert_contains "$output" "--use-largepages"
    run -0 "$STACKTAP" count "$node:uv_run" --stack none -- "$node" --use-largepages=off -e 0
}

# count_around COMMAND: counts a run of a copy of twin-one, whose names are printed after COMMAND.
count_around() {
    cp "$FIXTURES/twin-one" program
    "$STACKTAP" count -f json -o out ./program:in_one -- bash -c "./program; sleep 0.3; $1" 2>err
}

@test "a file that is overwritten before its frames are printed gives no false names" {
    count_around "cp '$FIXTURES/twin-two' program"
    assert_json out 'stacks[].user.frames[0].function | . == null or . == "in_one"'
    assert_contains "$(<err)" "overwritten in place"
}

@test "a file that is touched, or overwritten with the same bytes, keeps its names" {
    count_around "touch program; cp '$FIXTURES/twin-one' program"
    assert_frames out user in_one main
    run -1 grep overwritten err
}

@test "in a time namespace, hits have the time of day and their names" {
    for offset in 100000 -20; do
        unshare --time --monotonic "$offset" --fork timeout "$PATIENCE" \
            "$STACKTAP" trace -f json -o out --unwind copy libc:getppid -- "$FIXTURES/twin-one"
        assert_frames out user in_one main
        assert_json out 'stacks[].time_ns / 1e9 - now | . > -15 and . < 1'
    done
}
