/* Follows fork, exec, mmap and exit through the kernel's perf events. For the drain. */
#pragma once

#include "process/address_spaces.h"

struct process_events;

/* Follows those processes, or for no pids the whole host. `epoll` is told when there are events.
 * The result is to be freed even after a failure. */
MUST_CHECK struct error *process_events_start(const struct numbers *pids, bool descendants,
                                              int epoll, struct process_events **events);
void process_events_free(struct process_events *events);

/* Follows a CPU that has come online. What happened there before counts as lost events. */
MUST_CHECK struct error *process_events_add_cpu(struct process_events *events, int cpu);

/* Applies every event up to now. Appends the processes that were born, exec'd or lost the thread
 * that may have been their oldest. Returns false if the kernel had no room for some events. */
bool process_events_poll(struct process_events *events, struct address_spaces *spaces,
                         struct numbers *born);
