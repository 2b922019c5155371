/* What `symbolize` and `debuginfo` look at: one file, or the running kernel. */
#pragma once

#include "symbol/kernel.h"

struct symbolize_target {
    struct object *object;
    struct kernel *kernel; /* NULL for a file */
};

/* The kernel if `path` is NULL; whether -k matches it is left to the caller. From here on, Ctrl-C
 * skips a download if one is under way, and otherwise ends stacktap. */
MUST_CHECK struct error *symbolize_target_open(const char *path, struct symbolize_target *target);
void symbolize_target_guard(struct symbolize_target *target);
