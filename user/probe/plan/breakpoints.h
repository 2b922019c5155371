/* Plans a kprobe or a uprobe on one instruction. Both move past the prologue if a value needs that.
 */
#pragma once

#include "probe/plan/planner.h"

MUST_CHECK struct error *breakpoints_add_kprobe(struct planner *planner, struct point *point);
/* Moves past instructions that the kernel cannot probe, unless the probe gave an offset. */
MUST_CHECK struct error *breakpoints_add_uprobe(struct planner *planner, struct point *point);
