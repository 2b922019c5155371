/* One live run, in stages: plan, attach, run, finish. For the main thread. */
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
/* Loads the programs and attaches them. No hit counts yet. */
MUST_CHECK struct error *capture_attach(struct capture *capture);
/* Lets hits count, calls `announce` with their number of sites, starts the command, and gives
 * the sink every hit until the end. The summary lasts as long as the capture. */
MUST_CHECK struct error *capture_run(struct capture *capture, struct sink *sink,
                                     void (*announce)(size_t sites), struct summary *summary);
/* Ends a run that is going on. Safe in a signal handler. */
void capture_stop(struct capture *capture);
/* Detaches, which can be slow, and frees. Gives the command's exit status, or 0. */
int capture_finish(struct capture *capture);
