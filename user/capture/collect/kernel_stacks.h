/* Makes stacks of the addresses that the kernel's unwinder gave. For the unwinder, since a module
 * or a BPF program that is new has kallsyms read again.
 */
#pragma once

#include "event/stack.h"
#include "probe/plan/plan.h"

struct kernel_stacks;

RETURNS_NONNULL struct kernel_stacks *kernel_stacks_new(struct kernel *kernel, size_t max_stack);
void kernel_stacks_free(struct kernel_stacks *stacks);

/* Held for the caller. However the site is attached, the stack starts at the site, with none of the
 * tracer's own frames. `link` is the link register, LINK_IN_STACK_TOP or 0. The stack stops short
 * of a caller that cannot be known. */
RETURNS_NONNULL struct stack *kernel_stacks_get(struct kernel_stacks *stacks,
                                                const struct site *site, const uint64_t *addresses,
                                                size_t count, uint64_t link);
/* Call it about once a second. */
void kernel_stacks_expire(struct kernel_stacks *stacks);
