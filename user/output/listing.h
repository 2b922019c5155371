/* What `list` shows. */
#pragma once

#include "probe/plan/plan.h"

enum browse_mode {
    BROWSE_PLACES,    /* each match, with its signature or fields */
    BROWSE_LINES,     /* the lines that can be probed, with their text */
    BROWSE_VARIABLES, /* the values at each site */
};

MUST_CHECK struct error *browse(const char *pattern, enum browse_mode mode,
                                const struct plan_options *options, struct text *out);
