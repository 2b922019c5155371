/* Collects the matches of one probe that got no site, for one warning about them all. */
#pragma once

#include "base/text.h"
#include "probe/syntax/probe.h"

struct skipped {
    struct error *first;
    size_t count;
    struct text names;
};

void skipped_guard(struct skipped *skipped);
/* Takes the error. With `quietly`, the match is left out of the warning. */
void skipped_note(struct skipped *skipped, const char *name, struct error *error, bool quietly);
/* Warns if some matches have sites. Otherwise returns the first error. */
MUST_CHECK struct error *skipped_report(struct skipped *skipped, const struct probe *probe,
                                        size_t total, bool some_remain);
