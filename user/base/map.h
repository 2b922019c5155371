/* A hash table from byte strings to pointers. A zeroed one is empty. It keeps its own copy of each
 * key and does not own the values. Adding or removing a key moves the entries.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint32_t hash; /* 0 marks a free entry */
    uint32_t key_size;
    union {
        uint8_t small[8];
        uint8_t *large;
    } key;
    union {
        void *value;
        uint64_t number;
    };
};

struct map {
    struct map_entry *entries;
    size_t capacity;
    size_t count;
};

/* NULL when the key is absent. */
struct map_entry *map_find(const struct map *map, const void *key, size_t size);
void *map_get(const struct map *map, const void *key, size_t size);
/* The entry of a key. A new one starts with a zero value. */
__attribute__((returns_nonnull)) struct map_entry *map_entry(struct map *map, const void *key,
                                                             size_t size);
/* Uses the map as a set. Returns false if the key was there. */
bool map_add(struct map *map, const void *key, size_t size);
/* Returns the value that the key had. */
void *map_remove(struct map *map, const void *key, size_t size);
/* Removes each entry for which `drop` says so. */
void map_sweep(struct map *map, bool (*drop)(struct map_entry *entry, void *context),
               void *context);
/* Empties the map, passing each value to `destroy` unless that is NULL. */
void map_clear(struct map *map, void (*destroy)(void *value));
void map_guard(struct map *map);
const void *map_key(const struct map_entry *entry);

/* Spreads an lvalue or a C string into the key and size arguments. */
#define KEY(lvalue) &(lvalue), sizeof(__typeof__(lvalue))
#define STRING_KEY(string) (string), strlen(string) + 1

#define MAP_EACH(entry, map)                                         \
    for (struct map_entry *entry = (map)->entries;                   \
         entry && entry < (map)->entries + (map)->capacity; entry++) \
        if (entry->hash)
