/* One live run, in stages: plan, prepare, arm, run, finish. For the main thread. */
#pragma once

#include "capture/target/request.h"
#include "event/event.h"
#include "probe/plan/plan.h"

struct capture;

/* Finds the targets and the sites. With `dry`, needs no privilege and starts no command. The
 * request must outlive the capture, which is to be finished even after a failure. */
MUST_CHECK struct error *capture_plan(const struct request *request, bool dry,
                                      struct capture **capture);
const struct plan *capture_sites(const struct capture *capture);
/* Does all that comes before the first trap: loads the programs and tables, and starts the threads.
 */
MUST_CHECK struct error *capture_prepare(struct capture *capture);
/* Attaches the probes. They cost from here on, within the budget, but no hit counts yet. */
MUST_CHECK struct error *capture_arm(struct capture *capture);
/* Lets hits count, calls `announce` with their number of sites, starts the command, and gives
 * the sink every hit until the end. The summary lasts as long as the capture. */
MUST_CHECK struct error *capture_run(struct capture *capture, struct sink *sink,
                                     void (*announce)(size_t sites), struct summary *summary);
/* Ends a run that is going on. Safe in a signal handler. */
void capture_stop(struct capture *capture);
/* For a prepared run that has a budget: takes the probes out while stacktap is stopped, and puts
 * them back. Any thread that may wait can call these. */
void capture_suspend(struct capture *capture);
void capture_continue(struct capture *capture);
/* Detaches, which can be slow, and frees. Gives the command's exit status, or 0. */
int capture_finish(struct capture *capture);
