/* Objects that turn up after a plan is made. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <malloc.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"
#include "probe/plan/plan.h"

/* The probes name this program itself, under a name that nothing has when the plan is made. */
#define LATE_PATH "/late/program"

struct pair {
    int left, right;
};

int late_one(const struct pair *pair);
int late_two(const struct pair *pair);

__attribute__((noinline)) int late_one(const struct pair *pair)
{
    return pair->left + 1;
}

__attribute__((noinline)) int late_two(const struct pair *pair)
{
    return pair->right * 3;
}

static struct plan *plan_of(const char *text, unsigned max_sites)
{
    SCOPED(strings) struct strings probes = {0};
    struct plan *plan = NULL;
    VEC_PUSH(&probes, xformat("%s:%s", LATE_PATH, text));
    assert_null(plan_make(
        &probes, &(struct plan_options){.open_ended = true, .max_sites = max_sites}, &plan));
    assert_int_equal(plan->sites.count, 0);
    return plan;
}

static struct object *late_object(void)
{
    struct object *object = NULL;
    SCOPED(stream) FILE *self = fopen("/proc/self/exe", "re");
    assert_non_null(self);
    assert_null(object_from_fd(fileno(self), OWN_ROOT, LATE_PATH, &object));
    return object;
}

static void extend(const struct plan *plan, struct sites *late)
{
    SCOPED(object) struct object *object = late_object();
    plan_extend(plan, object, late);
}

static void only_the_sites_hold_the_object(void **state)
{
    (void)state;
    SCOPED(plan) struct plan *plan = plan_of("late_one pair->left", 0);
    SCOPED(object) struct object *object = late_object();
    struct sites late = {0};
    plan_extend(plan, object, &late);
    assert_int_equal(late.count, 1);
    assert_true(site_is_uprobe(late.items[0]));
    assert_false(site_is_kprobe(late.items[0]) || site_is_return(late.items[0]));
    assert_int_equal(plan->sites.count, 0);
    sites_release(&late);
    assert_int_equal(object->references, 1);
    for (size_t i = 0; i < EXTENSIONS; i++)
        assert_null(object->extensions[i].data);
}

/* NULL unless a sanitizer has replaced malloc, in which case mallinfo2 counts nothing. */
__attribute__((weak)) size_t
sanitizer_allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

static size_t heap_after(const struct plan *plan, int objects)
{
    for (int i = 0; i < objects; i++) {
        struct sites late = {0};
        extend(plan, &late);
        assert_true(late.count >= 2);
        sites_release(&late);
    }
    if (sanitizer_allocated_bytes)
        return sanitizer_allocated_bytes();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void memory_does_not_grow(void **state)
{
    (void)state;
#ifdef __s390x__
    /* Under QEMU, a return instruction takes no breakpoint there. */
    SCOPED(plan) struct plan *plan = plan_of("late_??? *pair", 0);
#else
    SCOPED(plan) struct plan *plan = plan_of("late_one%return *pair $retval $duration", 0);
#endif
    const int objects = 100;
    size_t before = heap_after(plan, objects);
    assert_true(before > 0);
    /* Far less than one allocation for each object. */
    assert_in_range(heap_after(plan, objects), 0, before + (size_t)objects * 4);
}

static void the_limit_on_sites_is_for_each_object(void **state)
{
    (void)state;
    SCOPED(plan) struct plan *enough = plan_of("late_[ot][nw][eo] arg0", 2);
    SCOPED(plan) struct plan *too_few = plan_of("late_[ot][nw][eo] arg0", 1);
    struct sites late = {0};
    for (size_t i = 1; i <= 3; i++) {
        extend(enough, &late);
        assert_int_equal(late.count, 2 * i);
    }
    sites_release(&late);
    extend(too_few, &late);
    assert_int_equal(late.count, 0);
}

struct job {
    const struct plan *plan;
    struct object *object;
    struct sites late;
};

static void *run_job(void *argument)
{
    struct job *job = argument;
    plan_extend(job->plan, job->object, &job->late);
    return NULL;
}

/* For ThreadSanitizer. */
static void others_may_read_the_plan_meanwhile(void **state)
{
    (void)state;
    SCOPED(plan) struct plan *plan = plan_of("late_one *pair", 0);
    SCOPED(object) struct object *object = late_object();
    struct job job = {plan, object, {0}};
    pthread_t thread;
    assert_null(thread_start(&thread, THREAD_RESOLVER, run_job, &job));
    bool wanted = plan_wants(plan, LATE_PATH) && !plan_wants(plan, "/other");
    pthread_join(thread, NULL);
    assert_true(wanted);
    assert_int_equal(job.late.count, 1);
    sites_release(&job.late);
}

int main(int argc, char **argv)
{
    /* mallinfo2 counts the chunks in malloc's per-thread cache as used, so run without that. */
    static const char tunables[] = "glibc.malloc.tcache_count=0";
    if (argc == 1) {
        setenv("GLIBC_TUNABLES", tunables, 1);
        execl("/proc/self/exe", argv[0], "again", NULL);
        return 1;
    }

    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_sites_hold_the_object),
                                       cmocka_unit_test(memory_does_not_grow),
                                       cmocka_unit_test(the_limit_on_sites_is_for_each_object),
                                       cmocka_unit_test(others_may_read_the_plan_meanwhile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
