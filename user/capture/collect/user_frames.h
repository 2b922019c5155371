/* The last step of a user stack, whichever unwinder walked it. */
#pragma once

#include "capture/target/request.h"
#include "event/stack.h"
#include "probe/plan/plan.h"

/* Makes the frames start at the site, and drops run-time addresses if stacks are counted across
 * processes. Returns why the stack ends now. */
enum stack_end user_frames_finish(struct frames *frames, enum stack_end end,
                                  const struct site *site, const struct request *request);
