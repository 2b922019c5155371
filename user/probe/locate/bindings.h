/* Finds the functions that the dynamic loader may put in a slot of a binary's PLT or GOT.
 *
 * Which definition of a name wins depends on preloading and on the flags of dlopen, so every
 * definition among the files of the processes that have the binary is given. */
#pragma once

#include "probe/locate/locator.h"

/* An address in a binary that is borrowed. */
struct code_address {
    struct binary *binary;
    uint64_t address;
};

struct code_addresses {
    VEC_FIELDS(struct code_address);
};

/* The caller sets `locator`. If that has no targets, only a binary's own definitions are found, and
 * any thread may do so. It must not outlive the binaries that it is asked about. */
struct bindings {
    struct locator *locator;
    struct map scopes; /* by binary: the files that it may take symbols from */
};

void bindings_guard(struct bindings *bindings);
/* Appends what the slot may hold. False if that is not known, as for a variable. */
bool bindings_resolve(struct bindings *bindings, struct binary *binary, uint64_t slot,
                      struct code_addresses *functions);
