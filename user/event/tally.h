/* Adds up events that have the same probe, comm, container, values and stacks. Stacks are compared
 * by content: two processes that run the same build from the same path have equal stacks.
 * A zeroed tally is empty. It grows with the number of distinct rows, and holds their stacks, and
 * so their objects, until it is emptied.
 */
#pragma once

#include "base/cache.h"
#include "base/text.h"
#include "event/event.h"

struct tally {
    struct map objects;   /* what identifies an object -> a number */
    struct map stacks;    /* content -> struct distinct_stack */
    struct cache serials; /* the most recent stacks' serials -> their entries in `stacks` */
    struct map rows;
    struct text key;
    uint64_t total;
};

/* Events with no time, pid, tid or cpu. A user frame has no run-time address; a kernel frame has
 * one unless the hits disagreed on it. */
struct rows {
    VEC_FIELDS(const struct event *);
};

/* Returns the row that took the event. Rows do not move, and last until the tally is cleared. */
RETURNS_NONNULL const struct event *tally_add(struct tally *tally, const struct event *event);
/* Appends the rows, most frequent first. The order does not depend on that of the events. */
void tally_rows(struct tally *tally, struct rows *rows);
/* Empties the tally. */
void tally_guard(struct tally *tally);
