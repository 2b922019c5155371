/* Compiles conditions. There are no jumps: both sides of && and || are always evaluated. */
#pragma once

#include "probe/compile/compiler.h"

/* Appends code that pushes whether the condition holds. If it requires a register to be in a range,
 * also sets the compiler's guard, which BPF tests first. */
MUST_CHECK struct error *condition_compile(struct compiler *compiler,
                                           const struct expression *condition);
