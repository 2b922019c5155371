/* Finds the processes that take stacktap's output. */
#pragma once

#include "base/vec.h"

/* Appends the processes that pass on what stacktap prints: the readers of its pipes, theirs in
 * turn, and the owner of its terminal. Tracing them would feed on stacktap's own output. */
void output_consumers(struct numbers *pids);
