/* The maps that tell BPF whose hits count: processes, cgroups and network namespaces. Any thread
 * may call these.
 */
#pragma once

#include "capture/load/programs.h"

MUST_CHECK struct error *selection_add(const struct programs *programs, const struct numbers *pids,
                                       enum process_verdict verdict);
bool selection_has(const struct programs *programs, uint32_t pid);
/* Appends the selected processes, which for a command are all its descendants. */
void selection_list(const struct programs *programs, struct numbers *pids);
/* Drops those that have ended. BPF cannot: a process fires probes to the very end of its exit. */
void selection_sweep(const struct programs *programs);
/* Appends, and forgets, the processes in which BPF has timed a firing; 0 stands for interrupts. */
void selection_take_busy(const struct programs *programs, struct numbers *pids);

void selection_set_cgroup(const struct programs *programs, uint64_t id, bool selected);
/* BPF announces the cgroup again when it next meets it. */
void selection_forget_cgroup(const struct programs *programs, uint64_t id);

/* The cgroup that is charged with the packets of a network namespace that have no socket; or 0. */
uint64_t selection_netns_owner(const struct programs *programs, uint32_t netns);
/* An owner of 0 removes the namespace. */
void selection_set_netns_owner(const struct programs *programs, uint32_t netns, uint64_t owner);
