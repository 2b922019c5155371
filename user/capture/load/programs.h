/* The BPF programs and their maps, loaded for one run. */
#pragma once

#include <stdint.h>

#include "abi.h"
#include "base/error.h"

enum program {
    PROGRAM_UPROBE,
    PROGRAM_SLEEPABLE_UPROBE,
    PROGRAM_KPROBE,
    PROGRAM_KPROBE_MULTI,
    PROGRAM_TRACEPOINT,
    PROGRAM_PERF_EVENT,
    PROGRAM_FORK,
    PROGRAM_EXEC,
    PROGRAM_IDENTIFY,
    PROGRAM_FENTRY, /* the first of FENTRY_PROGRAMS */
    PROGRAMS = PROGRAM_FENTRY + FENTRY_PROGRAMS
};

enum bpf_table {
    MAP_SITES,
    MAP_OPS,
    MAP_COUNTERS,
    MAP_GROUPED_SITES,
    MAP_CALLS,
    MAP_FILTER,
    MAP_PROCESSES,
    MAP_BUSY_PROCESSES,
    MAP_CGROUPS,
    MAP_NETNS_OWNERS,
    MAP_OBJECTS,
    MAP_PAGES,
    MAP_COUNT_BUFFER,
    MAP_IDENTITY,
    MAP_RING,
    MAPS
};

struct load_config {
    /* What depends on the machine is filled in by the loader. */
    struct settings settings;
    bool wanted[PROGRAMS];
    bool uprobe_multi;
    const char *fentry_functions[FENTRY_PROGRAMS];
    uint32_t sites, ops, probes;
};

struct programs {
    struct bpf_object *object;
    struct load_config config;
    int fds[PROGRAMS]; /* -1 for those not loaded */
    int maps[MAPS];
    volatile struct control *control;
};

/* The kernel memory that unwind tables may take. */
#define TABLE_MEMORY_LIMIT ((size_t)128 << 20)

/* Does without fentry and sleepable programs if the kernel refuses them. */
MUST_CHECK struct error *programs_load(const struct load_config *config,
                                       struct programs **programs);
void programs_free(struct programs *programs);

/* Says which file this is to the kernel, or where BPF cannot tell, to stat. Any thread may ask. */
void programs_identify(const struct programs *programs, int fd, struct identity *identity);
/* Adds one probe's counters, over all CPUs, to `sum`. */
void programs_add_counters(const struct programs *programs, uint32_t probe,
                           struct probe_counters *sum);
/* The firings that the kernel kept from the programs because another was running. */
uint64_t programs_recursion_misses(const struct programs *programs);
/* As the kernel accounts it. */
uint64_t programs_map_memory(const struct programs *programs);
