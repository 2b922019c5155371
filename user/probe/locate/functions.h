/* Finds the entries of a function by name: symbols, clones, IFUNC implementations, Go functions and
 * inlined copies, such that each call passes exactly one. */
#pragma once

#include "probe/locate/point.h"
#include "probe/syntax/probe.h"

/* Appends the entries of the probe's function, whatever line or offset the probe has. */
void functions_find_entries(struct binary *binary, const struct probe *probe,
                            struct points *points);
