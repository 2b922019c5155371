# The checks that other tests rely on must be able to fail.
load ../helpers

@test "the JSON assertions refuse a wrong order, a cut stack and a wrong sum" {
    jq -cn '{type: "hit", user: {end: "max-stack", frames: [{function: ("a", "x", "b")}]}},
        {type: "summary", hits: 3, delivered: 1, lost: 2, skipped: 0}' >good
    assert_frames good user a b
    assert_accounted --lost 2 good 3
    run ! assert_frames good user b a
    run ! assert_frames good kernel a
    run ! assert_frames /dev/null user a
    run ! assert_complete good user
    run ! assert_complete /dev/null user
    run ! assert_accounted --lost 2 good 4
    sed 's/"lost":2/"lost":1/' good >short
    run ! assert_accounted --lost 1 short
    sed 1d good >undelivered
    run ! assert_accounted --lost 2 undelivered
}

@test "assert_accounted allows no loss and no skip that the test does not ask for" {
    for key in lost skipped; do
        jq -cn '{type: "summary", hits: 0, delivered: 0, lost: 0, skipped: 0}' >none
        jq -c ".hits = 2 | .$key = 2" none >two
        assert_accounted none 0
        run ! assert_accounted two
        run ! assert_accounted "--$key" 1 two
        run ! assert_accounted "--$key" some none
        for amount in 2 some any; do
            assert_accounted "--$key" "$amount" two
        done
    done
}

@test "nothing passes for want of output" {
    echo '{"type": "summary", "hits": 0}' >none
    echo '{"type": "hit", "user": {"frames": [{"function": "a"}]}}' >one
    assert_json one 'stacks | all(.type == "hit"), (.[].user | frame("a") != null)'
    run ! assert_json none 'stacks | all(.type == "hit")'
    run ! assert_json one 'true, (stacks[].user | frame("b").line > 0)'
    run ! assert_json absent 'length == 0'
    run ! assert_contains text ''
    run ! assert_agree '' ''
    run ! assert_agree a b
    run ! eval 'false | true'
}

@test "a share is of hits, not of distinct stacks" {
    jq -cn '{type: "stack", count: 3, good: true}, {type: "stack", count: 1}' >out
    assert_json out 'stacks | share(.good) == 0.75, share(false) == 0'
}

@test "the tally counts a suite that did not run as a failure" {
    printf '%s\n' 'ok 1 a' 'ok 2 b # skip why' >one.tap
    run -0 "$CHECKOUT/tests/tally" one.tap
    assert_equal "${lines[-1]}" "1 passed, 0 failed"
    echo 'not ok 1 c' >two.tap
    run -1 "$CHECKOUT/tests/tally" one.tap two.tap absent.tap
    assert_equal "${lines[-1]}" "1 passed, 2 failed"
}

@test "a started process takes its child with it" {
    start sh -c 'sleep 600 & echo $! >child; wait'
    wait_until test -s child
    end_started
    wait_until has_ended "$(<child)"
}
