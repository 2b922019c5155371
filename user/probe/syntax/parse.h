/* Parses the text of a probe. Needs no file and no privilege. */
#pragma once

#include "probe/syntax/probe.h"

/* `default_object` is the argument of -x, or NULL. The caller frees the probe. */
MUST_CHECK struct error *probe_parse(const char *text, const char *default_object,
                                     struct probe **probe);
/* Whether the name ends as that of a source file does. */
bool probe_is_source_file(const char *name);
