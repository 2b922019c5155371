/* Attaches a group of tracepoints, timers or watchpoints, which are all perf events. */
#pragma once

#include "capture/attach/group.h"

/* Leaves its descriptors in the group. Optional sites that the kernel refuses are left out. */
MUST_CHECK struct error *attach_perf_events(const struct attach_context *context,
                                            struct group *group);
