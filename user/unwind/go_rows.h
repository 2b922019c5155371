/* Rows for Go code, from the frame sizes in its function table and from what its runtime does to
 * switch stacks. */
#pragma once

#include "symbol/go.h"
#include "unwind/row.h"

/* Gives rows for all of `wanted`, which must lie within the function. */
void go_rows(const struct elf_file *file, const struct go_table *table,
             const struct go_function *function, struct range wanted, const struct row_sink *sink);
/* False for C code that Go's linker has put in the table. */
bool go_has_rows(const struct go_table *table, const struct go_function *function);
