/* Finds tracepoints in tracefs. */
#pragma once

#include "base/text.h"
#include "probe/syntax/probe.h"

/* Appends "GROUP:EVENT" for each that the probe names. Finding none is an error. */
MUST_CHECK struct error *tracepoints_find(const struct probe *probe, struct strings *names);
/* Reads the format file of one of those. */
MUST_CHECK struct error *tracepoints_read_format(const char *name, struct text *format);
