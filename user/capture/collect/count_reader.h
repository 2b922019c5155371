/* Reads the stacks that BPF counted in its count buffer. For the thread that drains the ring. */
#pragma once

#include "capture/collect/queue.h"
#include "capture/load/programs.h"

struct count_reader {
    const uint8_t *buffer;
    size_t size, scanned;
    VEC(struct counted {
        const struct count_entry *head;
        uint64_t reported;
        struct item item;
    })
    entries;
};

typedef void item_maker(void *context, const struct hit_head *hit, const uint64_t *words,
                        struct item *item);

MUST_CHECK struct error *count_reader_map(const struct programs *programs,
                                          struct count_reader *counts);
void count_reader_unmap(struct count_reader *counts);
/* Makes items of the new entries, while their files and processes are still known. */
void count_reader_scan(struct count_reader *counts, item_maker *make, void *context);
/* Adds an item for each entry whose count has grown. Gives the hits, and those with a user stack.
 */
void count_reader_collect(struct count_reader *counts, struct text *batch, uint64_t *hits,
                          uint64_t *unwound);
