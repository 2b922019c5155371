#pragma once

#include "capture/group.h"

/* Nanoseconds for a uprobe's trap and a step over the displaced instruction, which is the dearest
 * kind of firing; or 0 if it cannot be measured. Probes a function of the tracer's own, as one more
 * site, whose probe has that number. Detaching is slow, so it is left in `group` for later. */
double measure_trap_cost(struct site_table *table, uint32_t probe, struct group *group);
