/* Hands out the numbers below a limit, singly or in runs, and takes them back. It starts at 0 and
 * goes round, so a number is used again as late as possible. For one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct id_pool {
    uint32_t limit, taken, next;
    uint8_t *bits;
};

struct id_pool id_pool_of(uint32_t limit);
void id_pool_guard(struct id_pool *pool);

/* Takes `count` numbers in a row, at least one. False if there is no such run. */
bool id_pool_take(struct id_pool *pool, uint32_t count, uint32_t *first);
void id_pool_give_back(struct id_pool *pool, uint32_t first, uint32_t count);
