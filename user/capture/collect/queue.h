/* Carries batches of items from the unwinder to the main thread. Putting never waits. */
#pragma once

#include "capture/collect/item.h"

struct queue;

RETURNS_NONNULL struct queue *queue_new(void);
/* Releases the items that are left. Accepts NULL. */
void queue_free(struct queue *queue);
/* Takes the items, and leaves the batch empty. */
void queue_put(struct queue *queue, struct text *batch);
/* The memory of the items that are waiting, with their stacks. */
size_t queue_size(const struct queue *queue);
/* Says that no more will be put. */
void queue_close(struct queue *queue);
/* Replaces the batch with the next, whose items the caller releases, or with an empty one after
 * `timeout`. False once the queue is closed and empty. */
bool queue_take(struct queue *queue, struct text *batch, uint64_t timeout);
