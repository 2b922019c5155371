/* Tells whether a kernel that follows frame pointers has left out the caller of the innermost
 * function. It has if that function had no frame at the hit: on entry, in a prologue or an
 * epilogue, or in assembly code. The return address is then on top of the stack. But a function
 * that has a frame may have a stale return address there, so the calls' targets must decide.
 */
#pragma once

#include "abi.h"
#include "symbol/kernel.h"

enum direct_caller {
    CALLER_LISTED, /* the kernel's walk has it */
    CALLER_ON_TOP, /* the walk lacks it, and it is top->return_address */
    CALLER_UNKNOWN
};

/* `pc` is where the CPU was. `at_entry` says that the function has yet to make a frame, unless
 * `top` shows that it has. */
enum direct_caller direct_caller_find(struct kernel *kernel, uint64_t pc, bool at_entry,
                                      const struct stack_top *top);
