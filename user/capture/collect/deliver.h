/* Turns items into events and hands them to a sink. For the main thread. */
#pragma once

#include "capture/collect/drain.h"

/* Runs until the queue is closed. After Ctrl-C it gives up on a backlog that the sink is slow to
 * take, and says in `dropped` how many hits that was. */
MUST_CHECK struct error *deliver_all(struct queue *queue, const struct drain *drain,
                                     struct kernel *kernel, struct sink *sink, uint64_t *dropped);
