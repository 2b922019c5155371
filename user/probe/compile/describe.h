/* Fragments as text, for --dry-run and `list --vars`. */
#pragma once

#include "base/text.h"
#include "probe/compile/fragment.h"

/* Appends a fragment as an expression, such as "*(%di+8)". */
void fragment_describe(const struct fragment *fragment, struct text *out);
