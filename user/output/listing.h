/* What `list` prints. */
#pragma once

#include "base/text.h"
#include "probe/plan/options.h"

enum listing_mode {
    LISTING_MATCHES,   /* each match, with its signature or fields */
    LISTING_LINES,     /* the lines that can be probed, with their text */
    LISTING_VARIABLES, /* the values at each site */
};

/* Appends the listing for the text of a probe, escaped for a terminal. An empty one is an error. */
MUST_CHECK struct error *listing_format(const char *pattern, enum listing_mode mode,
                                        const struct plan_options *options, struct text *out);
