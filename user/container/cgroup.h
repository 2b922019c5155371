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
/* The id of the cgroup at a path from the root, or 0. */
uint64_t cgroup_at(int subsystem, const char *path);

bool cgroup_is_mounted(int subsystem);
/* The name of a version 1 controller, or NULL for the unified hierarchy. */
const char *cgroup_subsystem_name(int subsystem);

struct cgroup_visit {
    int directory;
    const struct strings *names; /* the parts of its path, outermost first */
};

/* Returns whether to go on to the cgroups below. */
typedef bool cgroup_visitor(const struct cgroup_visit *cgroup, void *context);

/* Visits as much of a hierarchy as can be seen from here, parents first. False if it is not
 * mounted. */
bool cgroup_walk(int subsystem, cgroup_visitor *visit, void *context);
/* Appends the processes in and below a cgroup, except those outside stacktap's PID namespace. */
void cgroup_add_processes(int directory, struct numbers *pids);
/* Whether paths in /proc/PID/cgroup start somewhere below the true root. */
bool cgroup_in_namespace(void);

/* A cgroup and as many of its ancestors as can be seen from here, outermost first. */
struct cgroup_lineage {
    struct strings names;
    struct numbers ids; /* never empty */
};

/* False if the process has ended, or its cgroup is out of sight. */
bool cgroup_lineage_of_process(int subsystem, uint32_t pid, struct cgroup_lineage *lineage);
void cgroup_lineage_guard(struct cgroup_lineage *lineage);
