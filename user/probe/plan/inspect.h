/* What a probe matches and what can be read there, as plain data for `list`. For the main thread.
 */
#pragma once

#include "probe/plan/options.h"
#include "probe/syntax/probe.h"

struct match_variable {
    char *declaration; /* as in C */
    char *location;    /* such as "at %sp+8"; NULL if it can be read only after the prologue */
};

/* A function, an inlined copy, a line, a marker, a global variable or a tracepoint. */
struct match {
    char *name;        /* of what matched; NULL for a bare address */
    char *description; /* as a site there would have it; NULL for a tracepoint */
    bool in_kernel, inlined;
    char *module; /* or NULL */
    bool has_net_tuple;
    bool has_signature; /* it has variables, or is known to have none */
    char *result;       /* the type that it returns; NULL if void or unknown */
    VEC(struct match_variable) variables;
    bool only_registers; /* with locals: the binary's DWARF does not cover this code */
};

struct matches {
    VEC_FIELDS(struct match);
};

/* The lines that have code in one function, or in one file. */
struct line_listing {
    char *function; /* NULL for a file */
    char *file;
    unsigned base;         /* the line that the function's lines are counted from; 0 for a file */
    unsigned first;        /* of the range that was asked for */
    struct numbers lines;  /* sorted; never empty */
    struct strings source; /* all of the file's text; empty if it was not found */
};

struct line_listings {
    VEC_FIELDS(struct line_listing);
};

void matches_guard(struct matches *matches);
void line_listings_guard(struct line_listings *listings);

/* Appends each match with its parameters or fields. `with_locals` adds locals and $retval, and
 * makes it an error if a match lacks the DWARF for them. */
MUST_CHECK struct error *inspect_matches(const struct probe *probe,
                                         const struct plan_options *options, bool with_locals,
                                         struct matches *matches);
/* The probe must name a function or a source file. */
MUST_CHECK struct error *inspect_lines(const struct probe *probe,
                                       const struct plan_options *options,
                                       struct line_listings *listings);
