#include "base/map.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"

static uint32_t hash_key(const void *key, size_t size)
{
    return (uint32_t)XXH3_64bits(key, size) | UINT32_C(1) << 31;
}

static bool key_is_large(const struct map_entry *entry)
{
    return entry->key_size > sizeof(entry->key.small);
}

const void *map_key(const struct map_entry *entry)
{
    return key_is_large(entry) ? entry->key.large : entry->key.small;
}

/* The entry of the key, or the free entry where it belongs. */
static struct map_entry *probe(const struct map *map, uint32_t hash, const void *key, size_t size)
{
    for (size_t i = hash;; i++) {
        struct map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->hash || (entry->hash == hash && entry->key_size == size &&
                             (!size || !memcmp(map_key(entry), key, size))))
            return entry;
    }
}

static void rehash(struct map *map, size_t capacity)
{
    struct map old = *map;
    map->entries = xcalloc(capacity, sizeof(*map->entries));
    map->capacity = capacity;
    MAP_EACH(entry, &old)
        *probe(map, entry->hash, map_key(entry), entry->key_size) = *entry;
    free(old.entries);
}

struct map_entry *map_find(const struct map *map, const void *key, size_t size)
{
    if (!map->count)
        return NULL;
    struct map_entry *entry = probe(map, hash_key(key, size), key, size);
    return entry->hash ? entry : NULL;
}

void *map_get(const struct map *map, const void *key, size_t size)
{
    const struct map_entry *entry = map_find(map, key, size);
    return entry ? entry->value : NULL;
}

struct map_entry *map_entry(struct map *map, const void *key, size_t size)
{
    if (map->count * 3 >= map->capacity * 2)
        rehash(map, map->capacity ? map->capacity * 2 : 8);
    uint32_t hash = hash_key(key, size);
    struct map_entry *entry = probe(map, hash, key, size);
    if (!entry->hash) {
        *entry = (struct map_entry){.hash = hash, .key_size = (uint32_t)size};
        if (key_is_large(entry))
            entry->key.large = xmemdup(key, size);
        else if (size)
            memcpy(entry->key.small, key, size);
        map->count++;
    }
    return entry;
}

bool map_add(struct map *map, const void *key, size_t size)
{
    size_t before = map->count;
    map_entry(map, key, size);
    return map->count > before;
}

static void release(struct map *map, struct map_entry *entry)
{
    if (key_is_large(entry))
        free(entry->key.large);
    *entry = (struct map_entry){0};
    map->count--;
}

void *map_remove(struct map *map, const void *key, size_t size)
{
    struct map_entry *gap = map_find(map, key, size);
    if (!gap)
        return NULL;
    void *value = gap->value;
    release(map, gap);
    /* The entries that follow may have been pushed past this one: place them again. */
    for (size_t i = (size_t)(gap - map->entries) + 1;; i++) {
        struct map_entry *next = &map->entries[i & (map->capacity - 1)];
        if (!next->hash)
            return value;
        struct map_entry moved = *next;
        next->hash = 0;
        *probe(map, moved.hash, map_key(&moved), moved.key_size) = moved;
    }
}

void map_sweep(struct map *map, bool (*drop)(struct map_entry *entry, void *context), void *context)
{
    size_t before = map->count;
    MAP_EACH(entry, map)
        if (drop(entry, context))
            release(map, entry);
    if (map->count != before)
        rehash(map, map->capacity > 8 && map->count * 8 < map->capacity ? map->capacity / 2
                                                                        : map->capacity);
}

void map_clear(struct map *map, void (*destroy)(void *value))
{
    MAP_EACH(entry, map) {
        if (destroy)
            destroy(entry->value);
        release(map, entry);
    }
    free(map->entries);
    *map = (struct map){0};
}

void map_guard(struct map *map)
{
    map_clear(map, NULL);
}
