/* The trials of maps, against what each release of Linux is known to do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "capture/load/features.h"

static void maps_are_limited_up_to_5_15_and_free_from_6_1(void **state)
{
    (void)state;
    struct utsname system;
    assert_int_equal(uname(&system), 0);
    bool old = strverscmp(system.release, "5.16") < 0;
    if (!old && strverscmp(system.release, "6.1") < 0) {
        print_message("the limits were lifted one by one between those releases\n");
        skip();
    }
    for (enum feature each = FEATURE_SPARSE_MAPS; each <= FEATURE_LARGE_VALUES; each++) {
        print_message("%s: %s\n", feature_name(each), feature_present(each) ? "present" : "absent");
        assert_int_equal(feature_present(each), !old);
    }
}

int main(void)
{
    unsetenv("STACKTAP_FEATURES"); /* it would answer in place of the trials */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_are_limited_up_to_5_15_and_free_from_6_1)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
