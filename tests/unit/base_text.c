#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>

#include "base/escape.h"
#include "base/glob.h"
#include "base/parse.h"
#include "base/suggest.h"

static void numbers_are_whole_or_refused(void **state)
{
    (void)state;
    static const struct {
        bool (*parse)(const char *string, uint64_t *number);
        const char *string;
        uint64_t value; /* 0: refused */
    } cases[] = {
        {parse_number, "010", 10},
        {parse_number, "0X1f", 31},
        {parse_number, "18446744073709551615", UINT64_MAX},
        {parse_number, "18446744073709551616", 0},
        {parse_number, "", 0},
        {parse_number, "0x", 0},
        {parse_number, "-1", 0},
        {parse_number, " 1", 0},
        {parse_number, "1f", 0},
        {parse_hex, "1F", 31},
        {parse_hex, "0x0x1", 0},
        {parse_duration, "2", 2000000000},
        {parse_duration, "1.5ms", 1500000},
        {parse_duration, "2m", 120000000000},
        {parse_duration, "1.2.3s", 0},
        {parse_duration, "ms", 0},
        {parse_duration, "9999999h", 0},
        {parse_size, "64K", 65536},
        {parse_size, "1GiB", 1 << 30},
        {parse_size, "1e3", 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint64_t value;
        bool accepted = cases[i].parse(cases[i].string, &value);
        if (accepted != (cases[i].value != 0) || (accepted && value != cases[i].value))
            fail_msg("'%s' is read wrongly", cases[i].string);
    }
}

static void escaping_leaves_only_printable_utf8(void **state)
{
    (void)state;
    static const struct {
        const char *bytes, *plain, *json;
    } cases[] = {
        {"é€😀", "é€😀", "\"é€😀\""},
        {"\x1b[2J\n", "\\x1b[2J\\n", "\"\\u001b[2J\\n\""},
        {"\"\\", "\"\\", "\"\\\"\\\\\""},
        {"\xc2\x9b", "\\xc2\\x9b", "\"\\u009b\""},                        /* a C1 control */
        {"\xc0\xaf", "\\xc0\\xaf", "\"\\ufffd\\ufffd\""},                 /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\"\\ufffd\\ufffd\\ufffd\""}, /* a surrogate */
        {"a\xe2\x82", "a\\xe2\\x82", "\"a\\ufffd\\ufffd\""},              /* cut short */
        {"</script>", "</script>", "\"\\u003c/script>\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        SCOPED(text) struct text plain = {0}, json = {0};
        escape_string(&plain, cases[i].bytes);
        escape_json(&json, cases[i].bytes, strlen(cases[i].bytes));
        assert_string_equal(text_string(&plain), cases[i].plain);
        assert_string_equal(text_string(&json), cases[i].json);
    }
    SCOPED(text) struct text quoted = {0};
    escape_quoted(&quoted, "a\0\"", 3);
    assert_string_equal(text_string(&quoted), "\"a\\x00\\\"\"");
}

static void text_grows_and_formats(void **state)
{
    (void)state;
    SCOPED(text) struct text text = {0};
    assert_string_equal(text_string(&text), "");
    text_printf(&text, "%5000s", "end");
    assert_int_equal(text.length, 5000);
    assert_true(ends_with(text_string(&text), " end"));
    text.length = 0;
    text_add_decimal(&text, UINT64_MAX);
    text_add_spaces(&text, 1);
    text_add_address(&text, 0xaff);
    text_add_spaces(&text, 1);
    text_add_duration(&text, 999999);
    text_add_spaces(&text, 1);
    text_add_size(&text, 12345678);
    assert_string_equal(text_string(&text), "18446744073709551615 0xaff 1ms 12.3 MB");
}

static void globs_match_literally_too(void **state)
{
    (void)state;
    assert_true(glob_matches("tcp_*", "tcp_sendmsg"));
    assert_false(glob_matches("tcp_*", "mptcp_sendmsg"));
    assert_true(glob_matches("operator[]", "operator[]"));
    assert_true(glob_matches_any("a* ?b", "xb"));
    assert_false(glob_matches_any("a* ?b", "b"));
}

static void suggestions_put_the_nearest_first(void **state)
{
    (void)state;
    SCOPED(suggestions) struct suggestions near = {.wanted = "malolc"};
    static const char *const names[] = {"calloc", "free", "malloc", "malloc"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        suggestions_offer(&near, names[i]);
    SCOPED(error) struct error *error = suggestions_hint(&near, error_new("no"));
    assert_string_equal(error->message, "no\ndid you mean: malloc, calloc");
}

static void errors_keep_their_cause(void **state)
{
    (void)state;
    SCOPED(error) struct error *error = error_context(error_errno(ENOENT, "open %d", 1), "probe");
    assert_string_equal(error->message, "probe: open 1: No such file or directory");
    assert_int_equal(error->code, ENOENT);
    assert_true(succeeded(error_context(NULL, "probe")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_whole_or_refused),
        cmocka_unit_test(escaping_leaves_only_printable_utf8),
        cmocka_unit_test(text_grows_and_formats),
        cmocka_unit_test(globs_match_literally_too),
        cmocka_unit_test(suggestions_put_the_nearest_first),
        cmocka_unit_test(errors_keep_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
