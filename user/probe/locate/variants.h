/* A C++ compiler makes several functions of one: the deleting, complete and base variants of a
 * destructor, the last two for a constructor, and thunks that adjust `this`. Each may hand the call
 * on to another, or have its own copy of the body. A call must count at only one of them.
 *
 * gcc's DWARF does not say which variant an inlined copy is, so the code tells a handover from
 * recursion: a function cannot call itself unconditionally. */
#pragma once

#include "probe/locate/point.h"

/* The symbol of the function that a thunk stands for, or NULL if it is no thunk. The caller frees
 * it. */
char *variants_thunk_target(const char *symbol);
/* Whether each call that arrives at `point`, one of the entries `found`, also passes another. */
bool variants_is_counted_elsewhere(struct points *found, struct point *point);
