/* Carries hits from the thread that drains the ring to the one that names and prints them. */
#pragma once

#include "container/container.h"
#include "event/stack.h"
#include "probe/plan/plan.h"

/* Holds what it points to, but for the site. Its value area follows it. */
struct item {
    const struct site *site; /* NULL marks the end of an interval */
    uint64_t count, time;
    uint32_t pid, tid, cpu;
    uint32_t values_size;
    char comm[24];
    struct container *container;
    struct stack *kernel, *user;
    struct stack *named; /* the places of the user addresses among its values */
};

void item_hold(const struct item *item);
void item_release(const struct item *item);

/* A batch is items one after another. */
void batch_add(struct text *batch, const struct item *item, const void *values);
/* The first item for NULL; NULL after the last. */
const struct item *batch_next(const struct text *batch, const struct item *item);

struct queue;

RETURNS_NONNULL struct queue *queue_new(void);
void queue_free(struct queue *queue);
/* Takes the batch and leaves an empty one. */
void queue_put(struct queue *queue, struct text *batch);
/* Whether the writer should leave records in the ring, where a loss is counted. */
bool queue_is_full(struct queue *queue);
void queue_close(struct queue *queue);
/* Replaces the batch with the next, or with an empty one after `timeout`. False at the end. */
bool queue_take(struct queue *queue, struct text *batch, uint64_t timeout);
