/* Plans the sites that are perf events: tracepoints, timers and hardware watchpoints. */
#pragma once

#include "probe/plan/planner.h"

MUST_CHECK struct error *events_add_tracepoints(struct planner *planner);
MUST_CHECK struct error *events_add_timer(struct planner *planner);
MUST_CHECK struct error *events_add_watchpoint(struct planner *planner, struct point *point);
