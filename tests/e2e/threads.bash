# shellcheck shell=bash
# For tests under ThreadSanitizer. Load it after helpers.
: "${STACKTAP_THREADS:=$CHECKOUT/build/sanitize-threads/stacktap}"

# use_thread_sanitizer: makes $STACKTAP that build, with its reports in the test's folder.
use_thread_sanitizer() {
    STACKTAP=$BATS_TEST_TMPDIR/stacktap
    # clang 14's ThreadSanitizer cannot lay out its memory under recent kernels' ASLR.
    printf '#!/usr/bin/env bash\nexec setarch -R %q "$@"\n' "$STACKTAP_THREADS" >"$STACKTAP"
    chmod +x "$STACKTAP"
    # With status 0 a test goes on after a report, and shows all that it can find.
    export TSAN_OPTIONS="log_path=$BATS_TEST_TMPDIR/report exitcode=0 second_deadlock_stack=1"
}

assert_no_thread_reports() {
    local reports
    reports=$(find "$BATS_TEST_TMPDIR" -maxdepth 1 -name 'report.*' -exec cat {} +) || return
    [[ -z $reports ]] || fail "$reports"
}
