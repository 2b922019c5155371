#!/usr/bin/env bats
# Downloads, from elfutils' server and from servers that misbehave.
load ../helpers
load ../names

PROGRAM=$NAMES/bfd-pie

setup() {
    enter_test_folder
    split_off "$PROGRAM"
    install -D app.debug served/app.debug
    rm app.debug
    CALL=$(call_of "$PROGRAM" leaf)
}

serves() {
    "${inside[@]}" "$STACKTAP" debuginfo app | grep -q '^names from: *DWARF' || {
        rm -rf cache/*
        false
    }
}

@test "elfutils' server supplies a debug file, which then comes from the cache" {
    # It listens on every address, so it gets a network of its own.
    start unshare --net sh -c 'ip link set lo up && touch ready &&
        exec debuginfod -p 8002 -d :memory: -F served 2>/dev/null >&2'
    wait_until test -e ready
    inside=(nsenter --net="/proc/$PID/ns/net")
    use_debuginfod http://127.0.0.1:8002
    wait_until serves
    rm -rf cache/*
    "${inside[@]}" "$STACKTAP" symbolize -e app "$CALL" --no-debuginfod >out
    assert_contains "$(<out)" "no symbol"
    "${inside[@]}" "$STACKTAP" symbolize -e app "$CALL" >out 2>err
    assert_contains "$(<out)" "helper (inlined)"
    assert_contains "$(<err)" "fetched the debug file of $PWD/app"
    strip -o unknown "$NAMES/other-build"
    assert_contains "$("${inside[@]}" "$STACKTAP" debuginfo unknown)" "the server does not have it"
    end_started
    start_bad_server
    assert_full_chain app "$PROGRAM"
    [[ ! -e port.log ]]
}

@test "a slow download shows its name, bytes, total and rate in plain lines" {
    start_bad_server served/app.debug
    start "$STACKTAP" symbolize -e app "$CALL" >out 2>err
    wait_until grep -qE "debug file of $PWD/app: [0-9.]+ .?B of [0-9.]+ .?B, [0-9.]+ .?B/s" err
    touch port.go
    wait "$PID"
    assert_contains "$(<out)" "helper (inlined)"
    run -1 grep -q $'[\r\033]' err
}

@test "a silent server meets a deadline, and the next run does not wait for it" {
    start_bad_server
    assert_equal "$(DEBUGINFOD_TIMEOUT=1 chain -e app "$CALL")" "?"
    assert_contains "$(<err)" "waiting for the server"
    assert_contains "$(<err)" "did not answer in time"
    connections=$(wc -l <port.log)
    strip -o another "$NAMES/other-build"
    assert_equal "$(chain -e another "$CALL")" "?"
    assert_contains "$(<err)" "silent a few minutes ago"
    assert_equal "$(wc -l <port.log)" "$connections"
}

@test "a working server may take longer over a file than a silent one may" {
    mv served/app.debug "served/$(build_id app).slow"
    start_bad_server served
    start "$STACKTAP" symbolize -e app "$CALL" >out 2>err
    wait_until grep -qE "waiting for the server, 12 s|in time" err
    touch port.go
    wait "$PID"
    assert_contains "$(<out)" "helper (inlined)"
    assert_equal "$(find cache/files -mindepth 1 -type d -printf %f)" "$(build_id app)"
}

@test "a file that is too slow is given up alone" {
    mv served/app.debug "served/$(build_id app).slow"
    cp "$NAMES/other-build" "served/$(build_id "$NAMES/other-build")"
    start_bad_server served
    assert_equal "$(DEBUGINFOD_TIMEOUT=3 chain -e app "$CALL")" "?"
    assert_contains "$(<err)" "did not send the debug file of $PWD/app in time"
    strip -o another "$NAMES/other-build"
    assert_contains "$(chain -e another "$(call_of "$NAMES/other-build" leaf)")" helper
}

@test "Ctrl-C skips a download, and the addresses are still printed" {
    start_bad_server
    start env DEBUGINFOD_TIMEOUT=600 "$STACKTAP" symbolize -e app "$CALL" >out 2>err
    wait_until grep -q "waiting for the server" err
    kill -INT "$PID"
    wait_until has_ended "$PID"
    wait "$PID"
    assert_contains "$(<err)" interrupted
    assert_contains "$(<out)" "$CALL"
}

@test "a server's file from another build is refused" {
    touch port.go
    start_bad_server "$NAMES/other-build"
    assert_equal "$(chain -e app "$CALL")" "?"
    assert_contains "$(<err)" "another build, with build-id $(build_id "$NAMES/other-build")"
}
