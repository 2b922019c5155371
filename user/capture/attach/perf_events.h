/* Attaches a group of tracepoints, timers or watchpoints, which are all perf events. */
#pragma once

#include "capture/attach/group.h"

/* The caller commits any descriptors that are left in the group. Optional sites that the kernel
 * refuses are left out. */
MUST_CHECK struct error *attach_perf_events(const struct attach_context *context,
                                            struct group *group);
/* For an armed group of timers or watchpoints: opens their events anew on a CPU that has come
 * online. */
MUST_CHECK struct error *attach_perf_events_on_cpu(const struct attach_context *context,
                                                   struct group *group, int cpu);
