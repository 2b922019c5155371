/* Rules on each cgroup that BPF comes across: whether it is selected, and which container it is.
 * For the thread that drains the ring.
 */
#pragma once

#include "capture/load/programs.h"
#include "capture/target/targets.h"
#include "container/container.h"

struct cgroups;

RETURNS_NONNULL struct cgroups *cgroups_new(const struct programs *programs,
                                            const struct targets *targets, const char *container);
void cgroups_free(struct cgroups *cgroups);

void cgroups_learn(struct cgroups *cgroups, const struct cgroup_record *record);
/* Whether a process is in a selected cgroup. Learns of that cgroup if BPF has yet to see it. */
bool cgroups_select_process(struct cgroups *cgroups, uint32_t pid);
enum cgroup_verdict cgroups_verdict(const struct cgroups *cgroups, uint64_t id);
/* Borrowed, or NULL. */
struct container *cgroups_container(const struct cgroups *cgroups, uint64_t id);
/* Has BPF announce old cgroups again if they still exist, and forgets those that it did not. */
void cgroups_sweep(struct cgroups *cgroups, uint64_t now);
