/* DWARF call frame information: .eh_frame and .debug_frame. Where the linker left a search table,
 * opening reads nothing else, however large the file is.
 */
#pragma once

#include "object/elf.h"
#include "unwind/row.h"

struct cfi;

/* NULL if the file has none. The result must not outlive the file, which needs an `arch`. */
struct cfi *cfi_open_eh_frame(struct elf_file *file);
struct cfi *cfi_open_debug_frame(struct elf_file *file);
void cfi_close(struct cfi *cfi);

size_t cfi_fde_count(const struct cfi *cfi);

/* If a function holds `wanted->start`, cuts `wanted` short at its end and gives rows for all of
 * that. Otherwise returns false and narrows `gap` to the space between functions. Accepts NULL. */
bool cfi_rows(struct cfi *cfi, struct range *wanted, struct range *gap,
              const struct row_sink *sink);
