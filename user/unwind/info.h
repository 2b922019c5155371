/* All that is known about unwinding one file, as rows. The sources, best first: the code of a
 * signal trampoline, Go's function table, .eh_frame, .debug_frame in the file or in a local debug
 * file, the instructions themselves, and the frame pointer. Each is opened when it is first needed.
 * For one thread.
 */
#pragma once

#include "object/object.h"
#include "unwind/row.h"

struct unwind_info;

/* NULL if the file cannot be read. The result must not outlive the object. This and the functions
 * below may wait for files. */
struct unwind_info *unwind_info_open(const struct object *object);
void unwind_info_close(struct unwind_info *info);
DEFINE_GUARD(unwind_info, struct unwind_info *, unwind_info_close)

/* There are rows only if this has an `arch`. */
const struct elf_file *unwind_info_file(const struct unwind_info *info);
/* Gives rows for all of `wanted`, without holes or overlaps. Only padding may start before it. */
void unwind_info_rows(struct unwind_info *info, struct range wanted, const struct row_sink *sink);
/* The row for one address; never padding. It lasts until the next call. */
RETURNS_NONNULL const struct row *unwind_info_row(struct unwind_info *info, uint64_t address);
