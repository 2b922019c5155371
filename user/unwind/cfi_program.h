/* The instructions of call frame information, which describe rows as changes to the one before. */
#pragma once

#include "unwind/row.h"

/* Bytes of a section, in which a pointer may be relative to its own address. */
struct cfi_section {
    struct cursor bytes;
    uint64_t address;
};

/* A common information entry: what a group of FDEs share. */
struct cie {
    const struct arch *arch;
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t pointer_encoding;
    bool augmented;
    struct row initial;
};

/* Reads a pointer in a DW_EH_PE encoding. The cursor must be over a part of the section. */
uint64_t cfi_pointer(const struct cfi_section *section, struct cursor *cursor, uint8_t encoding);

/* Applies a CIE's initial instructions to `cie->initial`. False if they are corrupt. */
bool cfi_run_initial(const struct cfi_section *section, struct cie *cie, struct cursor program);
/* Gives rows for all of `wanted`, in a function that begins at `start`. */
void cfi_run(const struct cfi_section *section, const struct cie *cie, struct cursor program,
             uint64_t start, struct range wanted, const struct row_sink *sink);
