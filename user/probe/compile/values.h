/* Gives each value that a hit shows its slots, and the code that fills them. */
#pragma once

#include "probe/compile/compiler.h"

/* Whether a variable leads to a net tuple: CAST_SOCKET, CAST_PACKET or CAST_NONE. May change the
 * location to the pointer that it leads to.
 */
enum cast_kind net_tuple_kind_of(const struct scope *scope, const char *name,
                                 struct typed_location *location);
/* Stores the net tuple of a socket or packet. With no key, it is not shown. */
void values_add_net_tuple(struct compiler *compiler, const char *key,
                          const struct typed_location *location, enum cast_kind kind);
/* Adds the values that the probe asks for. */
MUST_CHECK struct error *values_add_requests(struct compiler *compiler);
