#include "capture/collect/count_reader.h"

#include <errno.h>
#include <sys/mman.h>

struct error *harvest_map(const struct programs *programs, struct harvest *harvest)
{
    size_t size = programs->needs.settings.arena_size;
    if (!size)
        return NULL;
    void *arena = mmap(NULL, size, PROT_READ, MAP_SHARED, programs->maps[MAP_ARENA], 0);
    if (arena == MAP_FAILED)
        return error_errno(errno, "cannot map the counted stacks");
    *harvest = (struct harvest){.arena = arena, .size = size};
    return NULL;
}

void harvest_unmap(struct harvest *harvest)
{
    VEC_EACH(entry, &harvest->entries)
        item_release(&entry->item);
    VEC_FREE(&harvest->entries);
    if (harvest->arena)
        munmap((void *)harvest->arena, harvest->size);
}

void harvest_scan(struct harvest *harvest, item_maker *make, void *context)
{
    while (harvest->scanned + sizeof(struct tally_head) <= harvest->size) {
        const struct tally_head *head = (const void *)(harvest->arena + harvest->scanned);
        uint64_t size = __atomic_load_n(&head->size, __ATOMIC_ACQUIRE);
        if (!size)
            return;
        struct tallied entry = {.head = head};
        make(context, &(struct hit_head){.key = head->key}, (const uint64_t *)(head + 1),
             &entry.item);
        VEC_PUSH(&harvest->entries, entry);
        harvest->scanned += size;
    }
}

void harvest_collect(struct harvest *harvest, struct text *batch, uint64_t *hits, uint64_t *unwound)
{
    *hits = *unwound = 0;
    VEC_EACH(entry, &harvest->entries) {
        entry->item.count =
            __atomic_load_n(&entry->head->count, __ATOMIC_RELAXED) - entry->reported;
        if (!entry->item.count)
            continue;
        entry->reported += entry->item.count;
        *hits += entry->item.count;
        *unwound +=
            entry->item.user && entry->head->key.user != USER_IN_EXEC ? entry->item.count : 0;
        item_hold(&entry->item);
        batch_add(batch, &entry->item, entry->head + 1);
    }
}
