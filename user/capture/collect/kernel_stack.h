#pragma once

#include "event/stack.h"
#include "probe/plan/plan.h"

/* Makes a stack of the addresses that the kernel's unwinder gave. However the site is attached, it
 * starts at the site, with none of the tracer's own frames. `link` is the link register, or 0. */
RETURNS_NONNULL struct stack *kernel_stack_new(struct kernel *kernel, const struct site *site,
                                               const uint64_t *addresses, size_t count,
                                               uint64_t link, size_t limit);
