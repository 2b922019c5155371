/* What the parts of capture/collect share for one run. It is all borrowed, and fixed once they have
 * started.
 */
#pragma once

#include "capture/collect/queue.h"
#include "capture/collect/statistics.h"
#include "capture/load/site_table.h"

/* News for the code that attaches probes. None of these may wait. */
struct collect_hooks {
    /* A selected process has mapped a file that some probe names. May come many times for a file.
     */
    void (*on_mapped)(void *context, struct object *object);
    /* No process maps such a file now. Repeated while that lasts. */
    void (*on_unmapped)(void *context, struct object *object);
    /* Processes of -p or of the command have forked these children, or have exec'd or lost their
     * first thread. */
    void (*on_births)(void *context, const struct numbers *children);
    void (*on_cpu_online)(void *context, int cpu);
    /* BPF has sent a RECORD_ALARM. */
    void (*on_alarm)(void *context);
    /* The run is over, though its last hits have yet to be read. */
    void (*on_end)(void *context);
    void *context;
};

struct collect_setup {
    const struct request *request;
    const struct targets *targets;
    const struct plan *plan;
    const struct programs *programs;
    const struct numbers *pids; /* the run ends when all of these have; none for the whole host */
    struct site_table *sites;
    struct kernel *kernel;
    struct queue *queue;
    struct statistics *statistics;
    struct collect_hooks hooks;
};
