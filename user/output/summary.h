/* The closing summary as people read it. */
#pragma once

#include "base/text.h"
#include "event/event.h"

/* The counts in words, and a sentence for each throttled probe, each after `separator`. */
void summary_add_text(struct text *out, const struct summary *summary, const char *separator);
