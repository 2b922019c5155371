/* Sites that are attached and detached together, and the ways in which each kind is attached. */
#pragma once

#include "capture/attach/tracefs_events.h"
#include "capture/load/site_table.h"

struct pin {
    uint64_t pid;
    int fd;
};

struct group {
    uint32_t number;
    struct numbers
        indexes; /* of its sites, which are all of one kind and, if a user's, of one file */
    const struct site *first;
    bool armed;
    VEC(int) fds; /* closed from last to first */
    VEC(struct tracefs_event) events;
    uint64_t misses; /* of definitions that are gone */
    bool needs_pins;
    VEC(struct pin) pins;
    const char *method;
};

struct attach_context {
    const struct programs *programs;
    const struct site_table *sites;
    struct numbers pids; /* to attach to; none for the whole host */
    bool descendants;
};

/* Each leaves out, with a notice, the optional sites that the kernel refuses. */
MUST_CHECK struct error *attach_uprobes(const struct attach_context *context, struct group *group);
MUST_CHECK struct error *attach_kprobes(const struct attach_context *context, struct group *group);
/* Tracepoints, timers and watchpoints. */
MUST_CHECK struct error *attach_perf_events(const struct attach_context *context,
                                            struct group *group);
/* For a group that `needs_pins`: keeps its breakpoints in each of these processes. */
void pin_uprobes(struct group *group, const struct numbers *pids);
void group_detach(struct group *group);
/* Detaches it, and frees what it holds. */
void group_free(struct group *group);

/* For those three. Functions that return int give 0 or an errno value. */

static inline const struct site *group_site(const struct attach_context *context, uint64_t index)
{
    return site_table_get(context->sites, (uint32_t)index);
}

/* Takes the result of a call that opens something. */
int group_keep(struct group *group, int fd);
/* Closes all but the first `kept` descriptors. */
void group_close_after(struct group *group, size_t kept);
/* Takes a perf event, and has it run a program. */
int group_link(struct group *group, int event, int program, uint64_t cookie);
/* Lets BPF find a site under the group's cookie. */
int group_name_place(const struct attach_context *context, const struct group *group,
                     uint64_t place, uint64_t index);
/* An error for a site that must be had. An optional one is listed, and dropped by group_prune. */
MUST_CHECK struct error *group_refusal(const struct attach_context *context, uint64_t *index,
                                       int code);
void group_prune(struct group *group);
/* The threads of the context's processes. */
void context_threads(const struct attach_context *context, struct numbers *tids);
/* The perf event type of "kprobe" or "uprobe". */
uint32_t probe_event_type(const char *name);
/* In the config of either type, makes it a return probe. */
#define PMU_RETURN 1
