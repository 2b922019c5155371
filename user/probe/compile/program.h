/* Compiles a probe's values and condition for one site. */
#pragma once

#include "probe/compile/scope.h"

/* How the entry and the return of one call find each other. */
struct call_link {
    struct fragment entry_key, return_key; /* each leaves two numbers */
    bool required;      /* the return site is also reached by other functions' calls */
    bool same_site;     /* the function returns at its first instruction */
    struct site *entry; /* gets a program, unless none is needed */
};

/* Fills in the site's program, layout and flags. `link` is NULL unless it is a return. An error
 * whose code is ENOTSOCK means that there is nothing for a network filter to test. */
MUST_CHECK struct error *program_compile(const struct probe *probe, struct scope *scope,
                                         struct site *site, const struct call_link *link);
/* Gives `copy` the program of `site`. */
void program_copy(const struct site *site, struct site *copy);
