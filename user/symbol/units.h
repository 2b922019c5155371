/* Indexes by address over an object's DWARF, which libdw parses. Each is built when first needed,
 * and everything lasts as long as the symbolizer.
 */
#pragma once

#include <elfutils/libdw.h>

#include "object/elf.h"
#include "symbol/lines.h"

struct units;
struct unit;

/* NULL if the file has no DWARF that can be read. `shared` is its dwz file or NULL; both must
 * outlive the result. Split DWARF is looked for beside the file only if `on_host`, since those
 * files are opened by name. Whatever turns out to be corrupt sets the file's `damaged`. */
struct units *units_open(struct elf_file *file, struct elf_file *shared, bool on_host);
void units_close(struct units *units);

/* These three take NULL for a file with no units. */
size_t units_count(struct units *units);
struct unit *units_get(struct units *units, size_t index);
/* The unit whose code holds the address, or NULL. */
struct unit *units_at(struct units *units, uint64_t address);

/* The unit's root DIE; if it is split, that of its .dwp package or .dwo file, if there is one. */
Dwarf_Die *unit_root(struct unit *unit);

/* Empty if the unit has none. */
const struct line_table *unit_lines(struct unit *unit);
/* The same with `files` filled in and perhaps no rows, which is much cheaper. */
const struct line_table *unit_files(struct unit *unit);

#define MAX_INLINE_DEPTH 128

/* The subprogram that holds the address and then each inlined subroutine in it, outermost first.
 * Returns how many. */
size_t unit_functions_at(struct unit *unit, uint64_t address,
                         Dwarf_Die functions[MAX_INLINE_DEPTH]);

/* The linkage name if there is one, else the plain name, following origins; or NULL. */
const char *die_symbol_name(Dwarf_Die *die);

/* Runs the body for each child of a DIE. */
#define CHILD_DIES(child, parent)                                                      \
    for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
         more_ = dwarf_siblingof(&child, &child) ? NULL : &child)
