/* A hash table that bounds itself by evicting the least recently used entries. It owns its values.
 * Start from {.limit = ..., .destroy = ...}. For one thread at a time.
 */
#pragma once

#include "base/map.h"

struct cache {
    size_t limit;                 /* on the sum of the entries' costs */
    void (*destroy)(void *value); /* may be NULL */

    struct map nodes;
    struct cache_node *oldest, *newest;
    size_t cost;
    uint64_t expiries;
};

/* NULL if the key is absent. Counts as a use. The value lasts until the next cache_put,
 * cache_remove, cache_expire or cache_guard. */
void *cache_get(struct cache *cache, const void *key, size_t size);
/* Takes a value, which must not be NULL, in place of any that the key had, and returns it. `cost`
 * is in the unit of the limit: 1 to bound the number of entries, or a size to bound their memory.
 * The new entry itself is never evicted by this call, whatever it costs. */
void *cache_put(struct cache *cache, const void *key, size_t size, void *value, size_t cost);
/* Evicts the key's entry, if there is one. */
void cache_remove(struct cache *cache, const void *key, size_t size);
/* Evicts the entries that have not been used since the previous call. */
void cache_expire(struct cache *cache);
/* Evicts every entry. The cache can be used again. */
void cache_guard(struct cache *cache);
