# The budget's thread and the drain go on while other threads wait.
load ../helpers
load ../calls

start_silent_server() {
    start python3 "$CHECKOUT/tests/fixtures/names/server.py" port
    wait_until test -s port
    DEBUGINFOD_URLS=http://127.0.0.1:$(<port)
    export DEBUGINFOD_URLS DEBUGINFOD_TIMEOUT=600 no_proxy=127.0.0.1 \
        DEBUGINFOD_CACHE_PATH=$PWD/cache XDG_CACHE_HOME=$PWD/cache
}

@test "a hot probe is taken out although standard error is full" {
    mkfifo pipe
    exec {pipe}<>pipe
    start_calls 0
    start "$STACKTAP" count "$LEAF" -p "$PID" -o /dev/null 2>pipe
    target=${started[0]}
    read -r -t "$PATIENCE" line <&"$pipe"
    assert_contains "$line" attached
    run ! dd if=/dev/zero of=pipe bs=1 oflag=nonblock
    has_breakpoint "$target"
    touch go
    wait_until has_no_breakpoint "$target"
}

@test "a hot probe is taken out while a late file waits for its debug file, and the run still ends" {
    start_silent_server
    # Each library has a build-id of its own, and only the first has the DWARF that the probe needs.
    cp "$FIXTURES/small-frame.so" libapp.so
    strip -o stripped.so "$FIXTURES/large-frame.so"
    start_tracer count "$LEAF" "$PWD/libapp.so:enter callback" --budget 5 --stack none -o /dev/null -- \
        sh -c 'rm libapp.so; mv stripped.so libapp.so; LD_PRELOAD=$PWD/libapp.so exec "$0" -g go 0' "$CALLS"
    wait_until test -s port.log
    command=$(child_of "$TRACER")
    wait_until grep -q ready "$ERR"
    has_breakpoint "$command"
    touch go
    wait_until has_no_breakpoint "$command"
    kill "$command"
    wait_tracer
}

@test "a hot probe is taken out while the output cannot be opened yet" {
    mkfifo pipe
    start_calls 0
    target=$PID
    start "$STACKTAP" count "$LEAF" -p "$target" -o pipe 2>err
    wait_until has_breakpoint "$target"
    touch go
    wait_until has_no_breakpoint "$target"
    run ! grep attached err
}

@test "probes go as soon as the run is over, though its results are not being read" {
    mkfifo pipe
    exec {pipe}<>pipe
    start_calls -d 9 -s 2000 0
    target=$PID
    start_tracer count "$LEAF" -p "$target" --budget off -n 2000 -o pipe
    has_breakpoint "$target"
    touch go
    wait_until has_no_breakpoint "$target"
    run ! has_ended "$TRACER"
}
