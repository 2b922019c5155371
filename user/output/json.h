/* The part of the JSON format that `symbolize` uses. */
#pragma once

#include "output/format.h"

/* One address on its own. `asked` is the address as the user gave it. */
void json_add_lookup(struct text *out, const struct view *view, uint64_t asked,
                     const struct frame *frame);
