/* Tracepoints, as tracefs describes them. */
#pragma once

#include "probe/compile/scope.h"

/* Appends "GROUP:EVENT" for each that the probe names. Finding none is an error. */
MUST_CHECK struct error *tracepoints_find(const struct probe *probe, struct strings *names);
/* Adds the fields of one to the scope. */
MUST_CHECK struct error *tracepoint_read(const char *name, struct scope *scope, uint64_t *id);
/* The same, from the text of its format file. Returns its id, or 0. */
uint64_t tracepoint_parse(const char *name, const char *format, struct scope *scope);
