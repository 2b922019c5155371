/* Reads the line programs of DWARF 2 to 5 into rows a third the size of libdw's. */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "base/vec.h"

struct line_row {
    uint64_t address;
    uint32_t line;
    uint32_t file : 30;
    uint32_t is_statement : 1;
    uint32_t ends_sequence : 1;
};

struct line_table {
    VEC(struct line_row) rows; /* by address; rows of one address keep their order */
    struct strings files; /* normalized paths, by the index that rows and DW_AT_call_file use */
};

/* What the line programs of one file have in common. */
struct line_source {
    struct span programs, strings, line_strings;
    bool big_endian;
    uint64_t code_start, code_end; /* a sequence that starts outside was discarded by the linker */
    struct map paths;              /* each path once; the tables borrow them */
};

struct line_request {
    uint64_t offset;
    const char *directory, *name; /* of the unit; either may be NULL */
    bool with_rows;
};

/* Fills in whatever the table still lacks. False if the program is corrupt, in which case the table
 * has the sequences before the fault. */
bool line_table_read(struct line_source *source, const struct line_request *request,
                     struct line_table *table);
/* The row that covers the address, or NULL. */
const struct line_row *line_table_at(const struct line_table *table, uint64_t address);
void line_table_guard(struct line_table *table);
void line_source_guard(struct line_source *source);
