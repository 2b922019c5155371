#include "base/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct cache_node {
    struct cache_node *older, *newer;
    void *value;
    size_t cost;
    uint64_t used; /* the cache's `expiries` at the last use */
    size_t key_size;
    uint8_t key[];
};

static void unlink_node(struct cache *cache, const struct cache_node *node)
{
    if (node->older)
        node->older->newer = node->newer;
    else
        cache->oldest = node->newer;
    if (node->newer)
        node->newer->older = node->older;
    else
        cache->newest = node->older;
}

static void link_as_newest(struct cache *cache, struct cache_node *node)
{
    node->older = cache->newest;
    node->newer = NULL;
    node->used = cache->expiries;
    if (cache->newest)
        cache->newest->newer = node;
    else
        cache->oldest = node;
    cache->newest = node;
}

static void evict(struct cache *cache, struct cache_node *node)
{
    unlink_node(cache, node);
    map_remove(&cache->nodes, node->key, node->key_size);
    cache->cost -= node->cost;
    if (cache->destroy)
        cache->destroy(node->value);
    free(node);
}

void *cache_get(struct cache *cache, const void *key, size_t size)
{
    struct cache_node *node = map_get(&cache->nodes, key, size);
    if (!node)
        return NULL;
    unlink_node(cache, node);
    link_as_newest(cache, node);
    return node->value;
}

void cache_remove(struct cache *cache, const void *key, size_t size)
{
    struct cache_node *node = map_get(&cache->nodes, key, size);
    if (node)
        evict(cache, node);
}

void *cache_put(struct cache *cache, const void *key, size_t size, void *value, size_t cost)
{
    cache_remove(cache, key, size);
    while (cache->oldest && cache->cost + cost > cache->limit)
        evict(cache, cache->oldest); /* NOLINT(clang-analyzer-unix.Malloc): it is unlinked */
    struct cache_node *node = xmalloc(sizeof(*node) + size);
    *node = (struct cache_node){.value = value, .cost = cost, .key_size = size};
    if (size)
        memcpy(node->key, key, size);
    map_entry(&cache->nodes, key, size)->value = node;
    link_as_newest(cache, node);
    cache->cost += cost;
    return value;
}

void cache_expire(struct cache *cache)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an evicted node is unlinked */
    while (cache->oldest && cache->oldest->used != cache->expiries)
        evict(cache, cache->oldest);
    cache->expiries++;
    if (!cache->oldest)
        map_guard(&cache->nodes);
}

void cache_guard(struct cache *cache)
{
    cache->expiries++;
    cache_expire(cache);
}
