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

/* A reader remembers the last CIE, so it is for one thread. All of the following accept NULL. */
size_t cfi_fde_count(const struct cfi *cfi);
/* The range of the FDE that covers an address. False if there is none. */
bool cfi_fde_range(struct cfi *cfi, uint64_t address, struct range *range);
/* The row for an address. False if no FDE covers it. */
bool cfi_row_at(struct cfi *cfi, uint64_t address, struct row *row);

/* If an FDE covers `wanted->start`, cuts `wanted` short at its end and gives rows for all of
 * that. Otherwise returns false and narrows `gap` to the space between FDEs. */
bool cfi_rows(struct cfi *cfi, struct range *wanted, struct range *gap,
              const struct row_sink *sink);
