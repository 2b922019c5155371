/* Decides for each cgroup that BPF meets whether it is selected, and which container it is. That
 * means reading a runtime's state files, so a thread of its own does it. Any thread may call these,
 * and only cgroups_wait waits.
 */
#pragma once

#include "capture/collect/setup.h"

struct cgroups;

/* The result is to be freed even after a failure. */
MUST_CHECK struct error *cgroups_start(const struct collect_setup *setup, struct cgroups **cgroups);
void cgroups_free(struct cgroups *cgroups);

/* ---- Jobs, which run in order ---- */

void cgroups_learn(struct cgroups *cgroups, const struct cgroup_record *record);
/* Learns of a running process's cgroup, if BPF has yet to announce it. */
void cgroups_learn_process(struct cgroups *cgroups, uint32_t pid);
/* Passes a file to the `on_mapped` hook, if the process that mapped it is in a selected cgroup. */
void cgroups_offer_file(struct cgroups *cgroups, uint32_t pid, struct object *object);
/* Has BPF announce old cgroups again if they still exist, and forgets those that it did not. No hit
 * from before `horizon` may be looked up afterwards. */
void cgroups_expire(struct cgroups *cgroups, uint64_t horizon);

/* Waits for the jobs so far. */
void cgroups_wait(struct cgroups *cgroups);
/* `container` gets the cgroup's, held for the caller, or NULL. */
enum cgroup_verdict cgroups_look_up(struct cgroups *cgroups, uint64_t id,
                                    struct container **container);
