/* Takes a run's probes out before Ctrl-Z, or output from the background, stops stacktap, and puts
 * them back when it continues. A stopped tracer cannot keep the budget.
 */
#pragma once

#include "capture/capture.h"

/* For one capture at a time, from before it is armed. */
MUST_CHECK struct error *job_control_start(struct capture *capture);
/* Call it before the capture is finished. Does nothing unless job_control_start succeeded. */
void job_control_end(void);
