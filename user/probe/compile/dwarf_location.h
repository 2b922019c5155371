/* Translates DWARF location expressions for the stack machine. */
#pragma once

#include "probe/compile/scope.h"

/* Gives the location of a variable at the scope's point. Returns false if that holds only after the
 * prologue. */
bool dwarf_location_of(const struct scope *scope, struct binary *binary, Dwarf_Die *variable,
                       struct typed_location *location);
