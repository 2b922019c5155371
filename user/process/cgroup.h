/* The one cgroup hierarchy by which stacktap selects and labels: the unified one, or on a hybrid
 * host a version 1 hierarchy in which runtimes place their containers. A cgroup's id is that of its
 * kernfs node.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct cgroup_choice {
    int subsystem; /* the kernel's index of a controller of that hierarchy; -1 for the unified one
                    */
    uint64_t id;
};

/* The hierarchy to use when the user names none. */
int cgroup_default_subsystem(void);
/* Takes a path in any mounted hierarchy, or one from its root as /proc/PID/cgroup shows it. Appends
 * the processes in and below it. */
MUST_CHECK struct error *cgroup_find(const char *path, struct cgroup_choice *choice,
                                     struct numbers *pids);
/* The id of a process's cgroup, or 0. */
uint64_t cgroup_of_process(int subsystem, uint32_t pid);
