/* The text format, and the parts of it that the live view and `symbolize` use. */
#pragma once

#include "output/format.h"

extern const struct format text_format;

/* The comm, container, probe and values of a row, and a newline. */
void text_add_row_title(struct text *out, const struct view *view, const struct event *row);
stacks_printer text_add_stacks;
/* One address on its own, as `symbolize` shows it. `asked` is the address as the user gave it. */
void text_add_lookup(struct text *out, const struct view *view, uint64_t asked,
                     const struct frame *frame);
