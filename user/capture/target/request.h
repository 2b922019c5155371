/* What the user asked to capture. */
#pragma once

#include "base/vec.h"

/* Lower limits than the built-in ones, from the environment. 0 leaves one as it is. */
struct limits {
    uint64_t table_memory; /* bytes of unwind tables in the kernel */
    uint64_t file_ids;     /* files that BPF can tell apart at one time */
    uint64_t late_sites;   /* sites in files that turn up after the start */
};

struct request {
    const struct strings *probes;
    const char *default_object;
    unsigned max_sites;

    char **command;
    bool divert_output; /* of the command, to standard error */
    const struct numbers *pids;
    const char *comm, *cgroup, *container, *net, *netns;

    uint64_t duration, max_hits, interval; /* 0 for none */
    bool counting;
    bool user_stack, kernel_stack, copy_only;
    unsigned max_stack;
    double budget; /* a share of CPU time; 0 for none */
    uint64_t max_rate;
    uint64_t buffer; /* 0 for the default */
    struct limits limits;
};
