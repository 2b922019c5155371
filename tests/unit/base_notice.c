#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/notice.h"

static unsigned sent;

static void count(enum notice_level level, const char *message)
{
    (void)level, (void)message;
    sent++;
}

/* Returns how many of the messages reached the sink. */
static unsigned send_range(enum notice_level level, unsigned first, unsigned number)
{
    notice_set_sink(count);
    sent = 0;
    for (unsigned i = first; i < first + number; i++)
        notice_once(level, "message %u", i);
    return sent;
}

static void new_messages_are_sent_for_ever_and_old_ones_forgotten(void **state)
{
    (void)state;
    assert_int_equal(send_range(NOTICE_INFO, 0, 3 * NOTICE_MEMORY), 3 * NOTICE_MEMORY);
    assert_int_equal(send_range(NOTICE_INFO, 2 * NOTICE_MEMORY, NOTICE_MEMORY), 0);
    assert_int_equal(send_range(NOTICE_INFO, 0, 1), 1);
}

static void details_neither_silence_nor_repeat_a_warning(void **state)
{
    (void)state;
    assert_int_equal(send_range(NOTICE_WARNING, 0, 1), 1);
    send_range(NOTICE_DETAIL, 1, 2 * NOTICE_MEMORY);
    assert_int_equal(send_range(NOTICE_WARNING, 0, 1), 0);
    assert_int_equal(send_range(NOTICE_WARNING, 2 * NOTICE_MEMORY, 1), 1);
}

static void send_another(enum notice_level level, const char *message)
{
    (void)message;
    if (!sent++)
        notice_once(level, "from the sink");
}

static void no_lock_is_held_across_the_sink(void **state)
{
    (void)state;
    sent = 0;
    notice_set_sink(send_another);
    notice_once(NOTICE_WARNING, "from the caller");
    assert_int_equal(sent, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_messages_are_sent_for_ever_and_old_ones_forgotten),
        cmocka_unit_test(details_neither_silence_nor_repeat_a_warning),
        cmocka_unit_test(no_lock_is_held_across_the_sink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
