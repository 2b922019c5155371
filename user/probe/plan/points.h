/* Adds the sites for all points of a probe, and decides which failures may be skipped. */
#pragma once

#include "probe/plan/planner.h"

/* Adds the sites of one point, which it may move to a better instruction. */
typedef struct error *point_adder(struct planner *planner, struct point *point);

/* Fails if a point that the probe needs fails, if all do, or if there are too many sites. */
MUST_CHECK struct error *points_add_sites(struct planner *planner, struct points *points,
                                          point_adder *add_point);
