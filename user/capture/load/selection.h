/* The processes that BPF selects or leaves out by pid. */
#pragma once

#include "base/vec.h"
#include "capture/load/programs.h"

MUST_CHECK struct error *selection_add(const struct programs *programs, const struct numbers *pids,
                                       enum process_verdict verdict);
/* Appends the selected processes, which for a command are all its descendants. */
void selection_list(const struct programs *programs, struct numbers *pids);
/* Drops those that have ended. BPF cannot: a process fires probes to the very end of its exit. */
void selection_sweep(const struct programs *programs);
