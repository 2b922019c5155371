/* Compiles an expression to a typed location. */
#pragma once

#include "probe/compile/compiler.h"

/* `peer` is the type that a bare name may be an enumerator of, or NULL. A cast to anything but a
 * number is left for the caller. */
MUST_CHECK struct error *evaluate(struct compiler *compiler, const struct expression *expression,
                                  struct type *peer, struct typed_location *location);
/* The same, but it must be an integer or a pointer. */
MUST_CHECK struct error *evaluate_integer(struct compiler *compiler,
                                          const struct expression *expression, struct type *peer,
                                          struct typed_location *location);
