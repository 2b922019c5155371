/* Turns the fields in a tracepoint's format file into variables. */
#pragma once

#include "probe/compile/scope.h"

/* Adds the fields of "GROUP:EVENT" to the scope, and gives its id. */
MUST_CHECK struct error *tracepoint_read(const char *name, struct scope *scope, uint64_t *id);
/* The same, from the text of its format file. Returns its id, or 0. */
uint64_t tracepoint_parse(const char *name, const char *format, struct scope *scope);
