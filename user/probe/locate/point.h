/* From the place of a probe to addresses in one binary. */
#pragma once

#include "probe/locate/binary.h"
#include "probe/syntax/probe.h"

struct point {
    struct binary *binary;
    uint64_t address;
    const struct symbol *symbol; /* that holds it, or NULL */
    char *name;                  /* of the function or marker that matched, or NULL */
    Dwarf_Die function;          /* the one that was meant, if `has_function` */
    bool has_function;
    bool entry;    /* the stack and the arguments are as the caller left them */
    bool inlined;  /* where an inlined copy starts */
    bool indirect; /* an implementation of an IFUNC */
    bool go;
    bool optional;
    bool unique; /* no other kernel function has the name of `symbol` */
    const char *marker_arguments;
    uint64_t semaphore;
};

struct points {
    VEC_FIELDS(struct point);
};

void points_guard(struct points *points);
/* Appends a point, unless one of the binary's last ones has that address: then NULL. */
struct point *points_add(struct points *points, struct binary *binary, uint64_t address,
                         const char *name);
/* Fills in `function` from DWARF if it is not known yet. Returns `has_function`. */
bool point_find_function(struct point *point);
/* Whether the compiler made this copy of a function, with parameters of its own choosing. */
bool point_is_clone(const struct point *point);

/* Appends the points of a function, line or address. Finding none is no error. */
MUST_CHECK struct error *points_find(struct binary *binary, const struct probe *probe,
                                     struct points *points);
/* Appends the entries of the probe's function, whatever else its place says. */
void points_of_function(struct binary *binary, const struct probe *probe, struct points *points);
/* Says that the binary has no such function, and what it does have. */
RETURNS_NONNULL struct error *points_explain_none(struct binary *binary, const struct probe *probe);

/* ---- names.c ---- */

/* Compares a name or glob as typed with the names in symbol tables. */
struct matcher {
    const char *pattern;
    bool glob;
    char *word; /* the last component without template arguments; part of any mangled match */
};

struct matcher matcher_of(const char *pattern);
void matcher_guard(struct matcher *matcher);
/* The name to show if the symbol matches, or NULL. A clone matches as its origin does. The caller
 * frees it. */
char *matcher_try_symbol(const struct matcher *matcher, const char *symbol);
/* For a name that is not mangled. */
bool matcher_accepts(const struct matcher *matcher, const char *name);
/* Where a suffix such as ".isra.0" starts, or the end. */
const char *symbol_suffix(const char *symbol);

/* ---- ifunc.c ---- */

/* Appends the functions that the resolver picks here, or else all that it may pick. */
void ifunc_implementations(struct binary *binary, const struct symbol *resolver,
                           struct numbers *addresses);
