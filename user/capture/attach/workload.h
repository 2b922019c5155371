/* The CPU time of the processes in which probes fire, of which the budget is a share. A zeroed one
 * is empty. For the budget's thread.
 */
#pragma once

#include "base/map.h"

struct workload {
    struct map processes; /* by pid; 0 stands for interrupts */
};

/* Says that a probe has fired in a process. Its CPU time counts from the first such call. */
void workload_note(struct workload *workload, uint32_t pid, uint64_t now);
/* The nanoseconds that they have used since the last call. Forgets the processes that have ended
 * and, unless `keep_quiet`, those in which nothing has fired for ten seconds. */
uint64_t workload_measure(struct workload *workload, uint64_t now, bool keep_quiet);
void workload_guard(struct workload *workload);
