/* Indirect functions. The symbol of one is a resolver, which the loader calls once to pick the code
 * that suits the processor. A target's code is never run here. */
#pragma once

#include "probe/locate/binary.h"

/* Appends the function that the resolver picks, if stacktap has loaded the same file and so can ask
 * its own copy; otherwise all that it may pick. */
void ifunc_implementations(struct binary *binary, const struct symbol *resolver,
                           struct numbers *addresses);
