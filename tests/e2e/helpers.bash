# shellcheck shell=bash
# What the end-to-end tests share. Start a file with `load ../helpers`.
#
#   $STACKTAP, $STACKTAP_SANITIZED   the program, and its build with ASan and UBSan
#   $FIXTURES                        the built fixtures
#   $CHECKOUT                        the top of the source tree
# Only in a guest:
#   $GUEST                           its name, one of those in tests/vm/lib.sh
#   $PORT                            the build folder of its architecture
#   $VMLINUX, $KERNEL_DEBUG_DIR      its kernel's debug file, and the tree with those of its modules
#
# Each test starts in an empty folder of its own. A file that defines its own setup or teardown
# calls enter_test_folder or end_started from it.
# A pipeline fails if any of its commands does.
bats_require_minimum_version 1.5.0
set -o pipefail

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
: "${STACKTAP:=$CHECKOUT/build/stacktap}"
: "${STACKTAP_SANITIZED:=$CHECKOUT/build/sanitize/stacktap}"
: "${FIXTURES:=$CHECKOUT/build/fixtures}"
: "${PATIENCE:=60}" # seconds before a wait gives up
export CHECKOUT STACKTAP STACKTAP_SANITIZED FIXTURES
unset DEBUGINFOD_URLS
started=()

enter_test_folder() {
    cd "$BATS_TEST_TMPDIR" || return
}

setup() {
    enter_test_folder
}

teardown() {
    end_started
}

# fail MESSAGE...
fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# wait_until COMMAND...: repeats it until it succeeds.
wait_until() {
    local deadline=$((SECONDS + PATIENCE))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        sleep 0.05
    done
}

# has_ended PID
has_ended() {
    local stat
    ! { read -r stat <"/proc/$1/stat"; } 2>/dev/null || [[ ${stat##*) } == Z* ]]
}

# start COMMAND...: runs it in the background until the test ends, and sets $PID.
start() {
    "$@" <&0 3>&- &
    PID=$!
    started+=("$PID")
}

# end_started: kills whatever `start` began and is still a child of this shell, and its children.
# A traced command would outlive a stacktap that is killed.
end_started() {
    local pid children
    for pid in $(jobs -p); do
        if [[ " ${started[*]} " == *" $pid "* ]]; then
            children=$(cat "/proc/$pid"/task/*/children) || true
            # shellcheck disable=SC2086
            kill -KILL "$pid" $children || true
            wait "$pid" || true
        fi
    done 2>/dev/null
    started=()
}

# start_tracer ARGUMENT...: starts stacktap and returns once its probes are live. Sets $TRACER to
# its pid, and $OUT and $ERR to the files that take its two streams. Leaves $PID alone.
start_tracer() {
    local PID
    OUT=$BATS_TEST_TMPDIR/tracer${#started[@]}.out
    ERR=${OUT%.out}.err
    # A shell starts background jobs with SIGINT ignored.
    start env --default-signal=INT "$STACKTAP" "$@" >"$OUT" 2>"$ERR"
    TRACER=$PID
    wait_until attached_or_ended || true
    grep -q attached "$ERR" || fail "stacktap did not attach:" "$(<"$ERR")"
}

attached_or_ended() {
    grep -q attached "$ERR" || has_ended "$TRACER"
}

# wait_tracer [STATUS]: waits for $TRACER to end by itself with that status, 0 by default.
wait_tracer() {
    local actual=0
    wait_until has_ended "$TRACER" || return
    wait "$TRACER" || actual=$?
    ((actual == ${1:-0})) || fail "stacktap ended with status $actual:" "$(<"$ERR")"
}

# stop_tracer: ends $TRACER as Ctrl-C does.
stop_tracer() {
    kill -INT "$TRACER"
    wait_tracer 0
}

# assert_json FILE FILTER [JQ-OPTION...]: the filter, given the file's lines as one array, must
# yield true and nothing else. It can use the definitions in helpers.jq.
assert_json() {
    local result
    result=$(jq -cs -L "$CHECKOUT/tests/e2e" "${@:3}" "include \"helpers\"; [$2] | unique" "$1") ||
        result='an error'
    [[ $result == '[true]' ]] || fail "$2" "gave $result on:" "$(head -c 6000 "$1")"
}

# assert_frames FILE user|kernel FUNCTION...: there is a hit or stack, and each has these functions
# in this order, innermost first. Other frames may stand between them.
assert_frames() {
    local lacking
    lacking=$(jq -rs -L "$CHECKOUT/tests/e2e" --arg side "$2" 'include "helpers";
        stacks_if_any | if . == [] then "no stack at all" else
            map(.[$side] | select(in_order($ARGS.positional) | not) | sketch) | unique[] end' \
        "$1" --args "${@:3}") || return
    [[ -z $lacking ]] || fail "expected ${*:3}, but got:" "$lacking"
}

# assert_complete FILE user|kernel: there is a hit or stack, and each reaches its outermost frame.
assert_complete() {
    assert_json "$1" 'stacks[][$side].end == "complete"' --arg side "$2"
}

# assert_accounted [--lost AMOUNT] [--skipped AMOUNT] FILE [HITS]: hits = delivered + lost + skipped,
# the output holds exactly what was delivered, and there are HITS hits if that is given. No hit may
# be lost or skipped unless an option allows it. AMOUNT is a number, `some` (at least one) or `any`.
assert_accounted() {
    local lost=0 skipped=0
    while [[ $1 == --* ]]; do
        case $1 in
        --lost) lost=$2 ;;
        --skipped) skipped=$2 ;;
        *) fail "assert_accounted has no option $1" || return ;;
        esac
        shift 2
    done
    assert_json "$1" '(stacks_if_any | map(.count // 1) | add // 0) as $shown | summary |
        .hits == .delivered + .lost + .skipped, .delivered == $shown, .hits == ($hits // .hits),
        (.lost | amounts_to($lost)), (.skipped | amounts_to($skipped))' \
        --argjson hits "${2:-null}" --arg lost "$lost" --arg skipped "$skipped" ||
        fail "expected ${2:-any number of} hits, $lost lost and $skipped skipped; the last line is:" \
            "$(tail -n 1 "$1")"
}

# summary FILE KEY: prints one figure of the closing summary.
summary() {
    jq -e --arg key "$2" 'select(.type == "summary")[$key]' "$1"
}

# assert_contains TEXT PART: PART must not be empty, since every text contains that.
assert_contains() {
    [[ -n $2 && $1 == *"$2"* ]] || fail "expected '$2' in:" "$1"
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] || fail "expected: $2" "but got:  $1"
}

# assert_agree ACTUAL EXPECTED: for the output of two commands. If both printed nothing, it fails.
assert_agree() {
    [[ -n $2 ]] || fail "there is nothing to compare with" || return
    [[ $1 == "$2" ]] || fail "$(diff <(echo "$2") <(echo "$1") | head -n 40)"
}

# no_process_matches PATTERN: by command line. A failure of pgrep itself is no proof.
no_process_matches() {
    local status=0
    pgrep -f -- "$1" >/dev/null || status=$?
    ((status == 1))
}
