/* What /proc says about running processes. */
#pragma once

#include "process/files.h"

/* Fails unless /proc shows the tracer's own PID namespace, whose numbers it goes by. */
MUST_CHECK struct error *proc_check(void);
void proc_all_processes(struct numbers *pids);
/* Appends. */
void proc_threads(uint64_t pid, struct numbers *tids);
/* The last number of a line of /proc/PID/status, such as "Tgid"; 0 if there is none. */
uint64_t proc_status_number(uint64_t pid, const char *field);
/* Whether the process exists and its first thread has not ended. */
bool proc_is_running(uint64_t pid);
/* Gives a descriptor of the process's root directory, or OWN_ROOT if that is the tracer's too. */
bool proc_open_root(uint64_t pid, int *root);
/* The number of the namespace at a path such as /proc/PID/ns/net, or 0. */
uint32_t proc_namespace(const char *path);

/* Visits each executable mapping. False if the process's mappings cannot be read. */
bool proc_each_mapping(uint32_t pid, void (*visit)(void *context, const struct mapped_file *mapped),
                       void *context);
