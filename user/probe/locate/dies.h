/* Finding functions, variables and lines in DWARF. */
#pragma once

#include "probe/locate/point.h"

struct dies {
    VEC_FIELDS(Dwarf_Die);
};

/* ---- dies.c ---- */

/* Appends each body of a function whose DIE has that plain name, inlined or not. */
void dies_of_function(struct binary *binary, const char *name, struct dies *found);
/* The first definition of a variable, structure or enumerator outside any function. The name may
 * be qualified. `near` may be NULL, or a DIE whose unit is searched first. */
bool dies_find_definition(struct binary *binary, Dwarf_Die *near, int tag, const char *name,
                          Dwarf_Die *found);
/* With its namespaces and classes; NULL if it has none. The caller frees it. */
char *die_qualified_name(Dwarf_Die *die);
/* The address at which a function or an inlined copy starts. */
bool die_entry(Dwarf_Die *die, uint64_t *address);
/* The file that declares it, or NULL. */
const char *die_file(struct binary *binary, Dwarf_Die *die);
/* The DIE that describes the function as it was written. */
Dwarf_Die die_origin(Dwarf_Die *die);
/* An attribute as a number, or `otherwise`. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
bool die_flag(Dwarf_Die *die, unsigned attribute);

/* ---- lines.c ---- */

struct source_range {
    const char *file;
    unsigned first, last;
    Dwarf_Die *function;         /* only its lines, or NULL */
    const struct points *copies; /* where the copies of that function are */
};

/* Appends the lines in the range that have code, sorted. `file` gets the whole path. */
void lines_available(struct binary *binary, const struct source_range *range, struct numbers *lines,
                     const char **file);
/* Whether an earlier point is a copy of the same function. */
bool lines_is_repeat(struct points *copies, struct point *copy);
MUST_CHECK struct error *lines_find_points(struct binary *binary, const struct probe *probe,
                                           struct points *points);
/* The file and lines that a place covers. `function` is one of its function's entries, or NULL. */
MUST_CHECK struct error *lines_range_of(struct binary *binary, const struct probe *probe,
                                        struct point *function, struct source_range *range);
/* The lines of a source file; none if it cannot be found. */
void lines_read_source(const struct binary *binary, const char *file, struct strings *lines);
/* The first address at which a function without optimization has stored its parameters, or 0. */
uint64_t lines_after_prologue(const struct point *point);
