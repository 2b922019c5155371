/* Attaches a group of sites in one user file, with breakpoints in the selected processes only. */
#pragma once

#include "capture/attach/group.h"

/* The caller commits any descriptors that are left in the group. Optional sites that the kernel
 * refuses are left out. */
MUST_CHECK struct error *attach_uprobes(const struct attach_context *context, struct group *group);
