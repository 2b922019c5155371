/* Loads a function's parameters and locals into a scope, from BTF, DWARF or a USDT note. */
#pragma once

#include "probe/compile/scope.h"

/* Each does its work once. Parameters come from BTF where it has them, which spares reading DWARF.
 * Loading the locals loads the parameters too. */
void scope_load_parameters(struct scope *scope);
void scope_load_locals(struct scope *scope);
/* The parameters, only if BTF has them. For a scope that has loaded nothing yet. */
bool scope_load_from_btf(struct scope *scope);
