/* Translates the argument string in the note of a USDT marker. */
#pragma once

#include "probe/compile/scope.h"

/* Adds arg0, arg1 and so on to a scope whose point is a marker. */
void usdt_add_arguments(struct scope *scope);
