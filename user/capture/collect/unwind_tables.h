/* Keeps unwind tables in the kernel: one for each file, compiled on a thread of its own. When they
 * would pass TABLE_MEMORY_LIMIT, those that were asked for longest ago make room. A stack that
 * needs an evicted table is unwound from a copy, which asks for the table again.
 */
#pragma once

#include "capture/load/programs.h"
#include "process/files.h"

struct unwind_tables;

MUST_CHECK struct error *unwind_tables_start(const struct programs *programs,
                                             struct unwind_tables **tables);
void unwind_tables_free(struct unwind_tables *tables);

/* Returns at once. Cheap enough to call for every frame. */
void unwind_tables_request(struct unwind_tables *tables, struct file *file, uint64_t now);
void unwind_tables_forget(struct unwind_tables *tables, const struct file *file);
/* Waits until nothing is left to do, or for at most that long. */
void unwind_tables_wait(struct unwind_tables *tables, uint64_t nanoseconds);
void unwind_tables_usage(struct unwind_tables *tables, size_t *count, size_t *bytes);
