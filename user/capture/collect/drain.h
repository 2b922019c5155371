/* The thread that empties the kernel's buffers. It follows processes, makes items of hits and of
 * counted stacks, and sees when the run is over. It never looks up a name, and never waits for the
 * output.
 */
#pragma once

#include "capture/collect/queue.h"
#include "capture/load/site_table.h"
#include "capture/target/targets.h"
#include "event/event.h"

struct drain_setup {
    const struct request *request;
    const struct targets *targets;
    const struct programs *programs;
    const struct site_table *sites;
    const struct plan *plan;
    struct kernel *kernel;
    struct queue *queue;
    const struct numbers *pids; /* the run ends when all of these have; none for the whole host */
    /* Called on the drain's thread. The first takes a file that a selected process mapped and that
     * some probe names. */
    void (*on_object)(void *context, struct object *object);
    void (*on_fork)(void *context, const struct numbers *children);
    void (*on_alarm)(void *context);
    void *context;
};

struct drain;

/* Starts to follow processes, and loads the unwind tables that the first hits will need. */
MUST_CHECK struct error *drain_new(const struct drain_setup *setup, struct drain **drain);
/* Waits for those tables, but not for long. */
void drain_wait_for_tables(struct drain *drain);
/* From here on hits count. The queue is closed after the last. */
MUST_CHECK struct error *drain_start(struct drain *drain);
/* Ends the run. Safe in a signal handler. */
void drain_request_stop(struct drain *drain);
void drain_free(struct drain *drain);

/* `delivered` counts what was put in the queue. `missed` lacks what only attachments know. */
void drain_summarize(const struct drain *drain, struct summary *summary);
/* These two, once the queue is closed. The second is for -v. */
uint64_t drain_end_time(const struct drain *drain);
void drain_report_usage(const struct drain *drain);
