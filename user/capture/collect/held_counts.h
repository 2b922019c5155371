/* Adds up the items of `count` while the output is too slow to take them, so that a reader who
 * stops for a while costs no hit. Items are equal if their contents are. A zeroed one is empty. For
 * one thread.
 */
#pragma once

#include "base/map.h"
#include "capture/collect/item.h"

struct held_counts {
    struct map items; /* by content */
    size_t size;      /* roughly the bytes that they take */
    struct text key;
};

/* Takes the item. Returns false, and releases it, if it is new and would take `size` beyond the
 * limit. */
bool held_counts_add(struct held_counts *held, const struct item *item, const void *values,
                     size_t limit);
/* Moves them all to a batch. */
void held_counts_flush(struct held_counts *held, struct text *batch);
void held_counts_guard(struct held_counts *held);
