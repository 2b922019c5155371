#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/cache.h"

#define KEYS 40
#define LIMIT 50

/* The model of one key. `used` is the step of its last use, or 0 if it is absent. */
struct slot {
    size_t used, cost;
    int owned; /* values given to the cache and not yet destroyed */
};

static void destroy(void *slot)
{
    ((struct slot *)slot)->owned--;
}

static void make_room(struct slot *slots, size_t cost)
{
    for (;;) {
        struct slot *oldest = NULL;
        size_t total = cost;
        for (struct slot *slot = slots; slot < slots + KEYS; slot++) {
            total += slot->used ? slot->cost : 0;
            if (slot->used && (!oldest || slot->used < oldest->used))
                oldest = slot;
        }
        if (!oldest || total <= LIMIT)
            return;
        oldest->used = 0;
    }
}

static void cache_agrees_with_a_plain_model(void **state)
{
    (void)state;
    struct slot slots[KEYS] = {0};
    struct cache cache = {.limit = LIMIT, .destroy = destroy};
    unsigned seed = 1;
    for (size_t step = 1, last_expiry = 0; step < 30000; step++) {
        int action = rand_r(&seed) % 100;
        size_t key[2] = {(size_t)rand_r(&seed) % KEYS}, size = key[0] % 2 ? 8 : 16;
        struct slot *slot = &slots[key[0]];
        if (action < 45) {
            assert_ptr_equal(cache_get(&cache, key, size), slot->used ? slot : NULL);
            slot->used = slot->used ? step : 0;
        } else if (action < 90) {
            size_t cost = action == 45 ? 2 * LIMIT : (size_t)rand_r(&seed) % 6;
            slot->used = 0;
            make_room(slots, cost);
            *slot = (struct slot){step, cost, slot->owned + 1};
            assert_ptr_equal(cache_put(&cache, key, size, slot, cost), slot);
        } else if (action < 96) {
            cache_remove(&cache, key, size);
            slot->used = 0;
        } else {
            if (action == 99) {
                cache_guard(&cache);
                last_expiry = step;
            } else {
                cache_expire(&cache);
            }
            for (size_t i = 0; i < KEYS; i++)
                slots[i].used = slots[i].used > last_expiry ? slots[i].used : 0;
            last_expiry = step;
        }
        for (size_t i = 0; i < KEYS; i++)
            assert_int_equal(slots[i].owned, slots[i].used != 0);
    }
    cache_guard(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cache_agrees_with_a_plain_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
