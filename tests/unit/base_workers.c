#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <semaphore.h>

#include "base/clock.h"
#include "base/id_pool.h"
#include "base/vec.h"
#include "base/worker.h"

struct log {
    struct numbers ran, discarded;
    sem_t gate;
    bool owned, owned_other;
};

static void note_run(void *context, void *data)
{
    struct log *log = context;
    VEC_PUSH(&log->ran, data ? *(const uint64_t *)data : 0);
    log->owned = thread_owns(THREAD_SWEEPER);
    log->owned_other = thread_owns(THREAD_DRAIN);
}

static void note_discard(void *context, void *data)
{
    VEC_PUSH(&((struct log *)context)->discarded, *(const uint64_t *)data);
}

static void wait_at_gate(void *context, void *data)
{
    (void)data;
    sem_wait(&((struct log *)context)->gate);
}

static void open_gate(void *context, void *data)
{
    (void)data;
    sem_post(&((struct log *)context)->gate);
}

static void jobs_run_in_order_and_submitting_never_waits(void **state)
{
    (void)state;
    struct log log = {0};
    sem_init(&log.gate, 0, 0);
    struct worker *worker;
    assert_null(worker_start(THREAD_SWEEPER, &log, &worker));
    assert_false(thread_owns(THREAD_SWEEPER));
    worker_submit(worker, wait_at_gate, NULL, NULL, 0);
    for (uint64_t i = 0; i < 1000; i++)
        worker_submit(worker, note_run, note_discard, &i, sizeof(i));
    worker_wait(worker, ALL_JOBS, clock_now() + MILLISECOND);
    assert_int_equal(worker_backlog(worker), 1001);
    sem_post(&log.gate);
    worker_wait(worker, ALL_JOBS, NO_DEADLINE);
    assert_int_equal(log.ran.count, 1000);
    for (uint64_t i = 0; i < 1000; i++)
        assert_int_equal(log.ran.items[i], i);
    assert_true(log.owned);
    assert_false(log.owned_other);

    worker_stop(worker);
    assert_true(thread_owns(THREAD_SWEEPER));
    worker_submit(worker, note_run, note_discard, &(uint64_t){7}, sizeof(uint64_t));
    worker_free(worker);
    assert_int_equal(log.ran.count, 1000);
    assert_int_equal(log.discarded.count, 1);
    VEC_FREE(&log.ran);
    VEC_FREE(&log.discarded);
}

static void a_timer_replaces_the_last_and_is_not_early(void **state)
{
    (void)state;
    struct log log = {0};
    sem_init(&log.gate, 0, 0);
    struct worker *worker;
    assert_null(worker_start(THREAD_SWEEPER, &log, &worker));
    worker_set_timer(worker, clock_now() + 3600 * SECOND, note_run);
    uint64_t due = clock_now() + 20 * MILLISECOND;
    worker_set_timer(worker, due, open_gate);
    sem_wait(&log.gate);
    assert_true(clock_now() >= due);
    worker_free(worker);
    assert_int_equal(log.ran.count, 0);
}

static bool has_free_run(const bool *taken, uint32_t limit, uint32_t count)
{
    for (uint32_t first = 0; first + count <= limit; first++)
        if (!memchr(taken + first, true, count))
            return true;
    return false;
}

static void an_id_pool_agrees_with_an_array(void **state)
{
    (void)state;
    SCOPED(id_pool) struct id_pool pool = id_pool_of(61);
    bool taken[61] = {0};
    uint32_t lengths[61] = {0}, refusals = 0;
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        uint32_t count = 1 + (uint32_t)rand_r(&seed) % 5, first;
        bool possible = has_free_run(taken, pool.limit, count);
        assert_int_equal(id_pool_take(&pool, count, &first), possible);
        refusals += !possible;
        if (possible) {
            assert_in_range(first + count, 1, pool.limit);
            assert_null(memchr(taken + first, true, count));
            memset(taken + first, true, lengths[first] = count);
        }
        first = (uint32_t)rand_r(&seed) % pool.limit;
        id_pool_give_back(&pool, first, lengths[first]);
        memset(taken + first, false, lengths[first]);
        lengths[first] = 0;
    }
    assert_in_range(refusals, 1000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_run_in_order_and_submitting_never_waits),
        cmocka_unit_test(a_timer_replaces_the_last_and_is_not_early),
        cmocka_unit_test(an_id_pool_agrees_with_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
