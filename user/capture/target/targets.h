/* The processes, cgroups and files that are selected, as they are at the start of a run. */
#pragma once

#include "capture/target/request.h"
#include "container/cgroup.h"
#include "probe/plan/plan.h"

struct targets {
    struct numbers pids;        /* those of -p; empty for any other selection */
    struct numbers descendants; /* theirs, with --children */
    bool comm_is_running;       /* a process has a name of --comm */
    char *program;              /* the command's file, or NULL */
    bool by_cgroup;
    struct cgroup_choice cgroup; /* `id` is 0 without --cgroup */
    struct numbers members;      /* the processes now in the chosen cgroups or containers */
    uint32_t netns;
    struct objects files;            /* one object for each file that the targets have */
    VEC(struct plan_target) lookups; /* where each target finds its libraries */
};

/* Fills in zeroed targets from the selecting options of the request. Needs no BPF. */
MUST_CHECK struct error *targets_find(const struct request *request, struct targets *targets);
void targets_guard(struct targets *targets);
/* Appends the running processes that --comm chooses among: those of -p, or else all. */
void targets_list_candidates(const struct targets *targets, const struct request *request,
                             struct numbers *pids);
/* The options for a plan on these targets. They borrow from both arguments. */
struct plan_options targets_plan_options(struct targets *targets, const struct request *request,
                                         struct kernel *kernel);
/* Run-time minus link-time address of an object in a running process. False if it is not mapped. */
bool targets_bias_in(uint32_t pid, const struct object *object, uint64_t *bias);
