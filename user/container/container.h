/* Which container a cgroup belongs to, and what its runtime calls it. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/vec.h"

struct container {
    atomic_uint references;
    char *id;
    char *name, *pod; /* NULL if the runtime gives none */
};

/* `names` are the parts of a cgroup's path, outermost first. NULL if the cgroup is no container's.
 * It asks the runtimes' state files, which can take long, and never a process, which could forge
 * the answer. */
struct container *container_of_cgroup(const char *const *names, size_t count);
/* Both accept NULL. */
struct container *container_hold(struct container *container);
void container_release(struct container *container);
DEFINE_GUARD(container, struct container *, container_release)

/* By name or POD/NAME, by a glob of those, or by the start of the id. */
bool container_matches(const struct container *container, const char *wanted);
/* Appends the processes of the running containers that match. It is an error, which lists the
 * containers that exist, if none does, unless `wanted` is a glob. */
MUST_CHECK struct error *container_processes(const char *wanted, struct numbers *pids);
/* How many are running. */
size_t container_count(void);
