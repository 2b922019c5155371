/* Finds the points of FUNCTION+OFFSET and of a bare address. Both must be the start of an
 * instruction. */
#pragma once

#include "probe/locate/point.h"
#include "probe/syntax/probe.h"

/* Appends a point for each function of the probe's name. Finding none is no error. */
MUST_CHECK struct error *addresses_find_offset(struct binary *binary, const struct probe *probe,
                                               struct points *points);
/* The address is link-time for a file and run-time for the kernel. A module yields no point. */
MUST_CHECK struct error *addresses_find_absolute(struct binary *binary, uint64_t address,
                                                 struct points *points);
