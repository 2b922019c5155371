/* Keeps unwind tables in the kernel: one for each file, compiled on a thread of its own. When they
 * would pass TABLE_MEMORY_LIMIT, those that were asked for longest ago make room. A stack that
 * needs an evicted table is unwound from a copy, which asks for the table again.
 */
#pragma once

#include "capture/load/programs.h"
#include "process/files.h"

struct tables;

MUST_CHECK struct error *tables_start(const struct programs *programs, struct tables **tables);
void tables_free(struct tables *tables);

/* Returns at once. Cheap enough to call for every frame. */
void tables_ask(struct tables *tables, struct file *file, uint64_t now);
void tables_forget(struct tables *tables, const struct file *file);
/* Waits until nothing is left to do, or for at most that long. */
void tables_wait(struct tables *tables, uint64_t nanoseconds);
void tables_usage(struct tables *tables, size_t *count, size_t *bytes);
