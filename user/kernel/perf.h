/* perf_event_open, which glibc does not wrap. */
#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

/* -1 with errno set on failure. */
static inline int perf_open(struct perf_event_attr attributes, int pid, int cpu)
{
    attributes.size = sizeof(attributes);
    return (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* More than the number of any CPU. Opening an event on one that is offline fails with ENODEV. */
static inline int cpu_limit(void)
{
    return (int)sysconf(_SC_NPROCESSORS_CONF);
}
