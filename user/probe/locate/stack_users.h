/* Looks in one file of a process for anything that could, now or later, read a return address on
 * the stack, move to another stack, or forbid the system call of a uretprobe's trampoline. */
#pragma once

#include "object/object.h"

/* What was found, as a clause that the caller frees; NULL if nothing. With `exec_matters`, being
 * able to start another program counts too. */
char *stack_users_find(const struct object *object, bool is_program, bool exec_matters);
