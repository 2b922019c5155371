# A perf map that grows does not split the rows of `count`.
load ../helpers

@test "JIT: a function has one row, however often the perf map grew between its hits" {
    "$STACKTAP" count -f json -o out --budget off "$FIXTURES/tiny-jit:tick" -- \
        "$FIXTURES/tiny-jit" +same 1 pause +same 2 +same 3 +other 1
    xargs rm -f <maps
    assert_json out 'stacks | map([.user.frames[1].function, .count]) == [["same", 6], ["other", 1]]'
}
