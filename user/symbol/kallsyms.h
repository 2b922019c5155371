/* /proc/kallsyms, which has run-time addresses in no certain order, and no sizes. */
#pragma once

#include "symbol/symbols.h"

/* Appends the symbols of the kernel proper to `core`, unless that is NULL, and all others to
 * `loaded`, with `file` set to their module's name, "bpf" or the like. Leaves both unsorted. */
bool kallsyms_read(const char *path, struct symbols *core, struct symbols *loaded);
/* Sorts what was read, and makes each symbol run to the next one, but no further than `most`. */
void kallsyms_measure(struct symbols *symbols, uint64_t most);
