/* The scope of a hardware watchpoint. */
#pragma once

#include "probe/compile/scope.h"

/* Makes `value` the one variable of a new scope whose point is in a global variable. The scope
 * borrows `name`, which hits show as their `address`. Returns how many bytes to watch. */
unsigned watched_add_value(struct scope *scope, const char *name);
