#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/file_identity.h"

static void a_file_is_the_same_by_any_way_and_a_copy_is_not(void **state)
{
    (void)state;
    SCOPED(fd) int fd = file_from_memory("x", 1), copy = file_from_memory("x", 1);
    SCOPED(heap) char *link = xformat("/proc/self/fd/%d", fd);
    assert_true(file_is_unchanged(file_identity_of(fd), file_identity_at(link)));
    assert_false(file_is_same(file_identity_of(fd), file_identity_of(copy)));
    assert_false(file_is_same(file_identity_of(-1), file_identity_at("/nonexistent/file")));
}

static void a_new_size_or_time_is_a_change(void **state)
{
    (void)state;
    const struct timespec early[2] = {{1, 0}, {1, 0}}, late[2] = {{1, 1}, {1, 1}};
    SCOPED(fd) int fd = file_from_memory("x", 1);
    assert_false(futimens(fd, early));
    struct file_identity before = file_identity_of(fd);
    assert_false(futimens(fd, late));
    assert_false(file_is_unchanged(before, file_identity_of(fd)));
    assert_false(ftruncate(fd, 2) || futimens(fd, early));
    assert_false(file_is_unchanged(before, file_identity_of(fd)));
    assert_true(file_is_same(before, file_identity_of(fd)));
}

static void only_overlays_may_differ_in_device(void **state)
{
    (void)state;
    struct file_identity a = {.device = 1, .inode = 7, .size = 9, .changed = 5, .on_overlay = 1};
    struct file_identity b = a;
    b.device = 2;
    assert_true(file_is_same(a, b));
    struct file_identity others[] = {b, b, b, b};
    others[0].on_overlay = 0;
    others[1].inode++;
    others[2].size++;
    others[3].changed++;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_false(file_is_same(a, others[i]) || file_is_same(others[i], a));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_the_same_by_any_way_and_a_copy_is_not),
        cmocka_unit_test(a_new_size_or_time_is_a_change),
        cmocka_unit_test(only_overlays_may_differ_in_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
