/* The names of --comm. One that ends with `*` stands for all that start with the rest. The kernel
 * keeps 15 bytes of a name, so no more are compared.
 */
#pragma once

#include "abi.h"
#include "base/error.h"
#include "base/suggest.h"
#include "base/vec.h"

/* Appends the names in a list with commas. A name may have a comma itself, so the whole list counts
 * as one too. */
MUST_CHECK struct error *comms_add(struct strings *comms, const char *list);
struct comm_pattern comms_pattern(const char *name);
bool comms_match(const struct strings *comms, const char *comm);
/* Whether a process or one of its threads has such a name. Unless `near` is NULL, it is offered the
 * names that do not match. */
bool comms_match_process(const struct strings *comms, uint64_t pid, struct suggestions *near);
