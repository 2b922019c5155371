/* Attaches a group of sites in one user file. */
#pragma once

#include "capture/attach/group.h"

/* Leaves its descriptors in the group. Optional sites that the kernel refuses are left out. */
MUST_CHECK struct error *attach_uprobes(const struct attach_context *context, struct group *group);
/* For an armed group that `needs_child_events`: opens the events that keep its breakpoints in a
 * process, and leaves them in the group. */
void uprobes_open_child_events(struct group *group, uint32_t pid);
