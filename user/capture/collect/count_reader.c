#include "capture/collect/count_reader.h"

#include <errno.h>
#include <sys/mman.h>

struct error *count_reader_map(const struct programs *programs, struct count_reader *counts)
{
    size_t size = programs->config.settings.count_buffer_size;
    if (!size)
        return NULL;
    void *buffer = mmap(NULL, size, PROT_READ, MAP_SHARED, programs->maps[MAP_COUNT_BUFFER], 0);
    if (buffer == MAP_FAILED)
        return error_errno(errno, "cannot map the counted stacks");
    *counts = (struct count_reader){.buffer = buffer, .size = size};
    return NULL;
}

void count_reader_unmap(struct count_reader *counts)
{
    VEC_EACH(entry, &counts->entries)
        item_release(&entry->item);
    VEC_FREE(&counts->entries);
    if (counts->buffer)
        munmap((void *)counts->buffer, counts->size);
}

void count_reader_scan(struct count_reader *counts, item_maker *make, void *context)
{
    while (counts->scanned + sizeof(struct count_entry) <= counts->size) {
        const struct count_entry *head = (const void *)(counts->buffer + counts->scanned);
        uint64_t size = __atomic_load_n(&head->size, __ATOMIC_ACQUIRE);
        if (!size)
            return;
        struct counted entry = {.head = head};
        make(context, &(struct hit_head){.key = head->key}, (const uint64_t *)(head + 1),
             &entry.item);
        VEC_PUSH(&counts->entries, entry);
        counts->scanned += size;
    }
}

void count_reader_collect(struct count_reader *counts, struct text *batch, uint64_t *hits,
                          uint64_t *unwound)
{
    *hits = *unwound = 0;
    VEC_EACH(entry, &counts->entries) {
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
