/* Finds the global variables that a watchpoint names. */
#pragma once

#include "probe/locate/point.h"
#include "probe/syntax/probe.h"

/* Appends a point, with its symbol, at the probe's offset into each. Finding none is no error. */
MUST_CHECK struct error *globals_find_points(struct binary *binary, const struct probe *probe,
                                             struct points *points);
