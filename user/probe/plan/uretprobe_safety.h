/* Decides whether a uretprobe, which replaces the return address, could harm the traced programs.
 */
#pragma once

#include "probe/locate/exits.h"
#include "probe/plan/planner.h"

/* NULL if it is safe. `exits` must have an obstacle, which the error names. */
MUST_CHECK struct error *uretprobe_check_safety(const struct planner *planner,
                                                const struct point *point,
                                                const struct exits *exits);
