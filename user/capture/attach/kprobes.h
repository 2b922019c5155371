/* Attaches a group of kernel functions, by the cheapest means that works: fentry, kprobe_multi,
 * then kprobes.
 */
#pragma once

#include "capture/attach/group.h"

/* The caller commits any descriptors that are left in the group. Optional sites that the kernel
 * refuses are left out. */
MUST_CHECK struct error *attach_kprobes(const struct attach_context *context, struct group *group);
