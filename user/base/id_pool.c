#include "base/id_pool.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

struct id_pool id_pool_of(uint32_t limit)
{
    return (struct id_pool){.limit = limit, .bits = xcalloc(limit / NBBY + 1, 1)};
}

void id_pool_guard(struct id_pool *pool)
{
    free(TAKE(pool->bits));
}

static bool find_run(const struct id_pool *pool, uint32_t from, uint32_t count, uint32_t *first)
{
    for (uint32_t id = from, length = 0; id < pool->limit; id++) {
        length = isset(pool->bits, id) ? 0 : length + 1;
        if (length == count) {
            *first = id + 1 - count;
            return true;
        }
    }
    return false;
}

bool id_pool_take(struct id_pool *pool, uint32_t count, uint32_t *first)
{
    if (count > pool->limit - pool->taken ||
        !(find_run(pool, pool->next, count, first) || find_run(pool, 0, count, first)))
        return false;
    for (uint32_t id = *first; id < *first + count; id++)
        setbit(pool->bits, id);
    pool->taken += count;
    pool->next = *first + count;
    return true;
}

void id_pool_give_back(struct id_pool *pool, uint32_t first, uint32_t count)
{
    for (uint32_t id = first; id < first + count; id++) {
        assert(isset(pool->bits, id));
        clrbit(pool->bits, id);
    }
    pool->taken -= count;
}
