/* Reads the stacks that BPF counted in its arena. For the thread that drains the ring. */
#pragma once

#include "capture/collect/queue.h"
#include "capture/load/programs.h"

struct harvest {
    const uint8_t *arena;
    size_t size, scanned;
    VEC(struct tallied {
        const struct tally_head *head;
        uint64_t reported;
        struct item item;
    })
    entries;
};

typedef void item_maker(void *context, const struct hit_head *hit, const uint64_t *words,
                        struct item *item);

MUST_CHECK struct error *harvest_map(const struct programs *programs, struct harvest *harvest);
void harvest_unmap(struct harvest *harvest);
/* Makes items of the new entries, while their files and processes are still known. */
void harvest_scan(struct harvest *harvest, item_maker *make, void *context);
/* Adds an item for each entry whose count has grown. Gives the hits, and those with a user stack.
 */
void harvest_collect(struct harvest *harvest, struct text *batch, uint64_t *hits,
                     uint64_t *unwound);
