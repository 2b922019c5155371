#include "capture/attach/workload.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define FORGET_AFTER (10 * SECOND)

struct busy_process {
    uint64_t cpu_time, last_fired;
};

/* The irq and softirq columns of the first line of /proc/stat. */
static uint64_t interrupt_time(void)
{
    SCOPED(text) struct text stat = {0};
    file_read(OWN_ROOT, "/proc/stat", 256, &stat);
    char *at = strchr(text_string(&stat), ' ');
    uint64_t ticks = 0;
    for (int column = 0; at && column < 7; column++) {
        uint64_t value = strtoull(at, &at, 10);
        ticks += column >= 5 ? value : 0;
    }
    return ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* 0 for a process that has ended. */
static uint64_t cpu_time_of(uint32_t pid)
{
    clockid_t clock;
    if (!pid)
        return interrupt_time();
    return clock_getcpuclockid((pid_t)pid, &clock) ? 0 : clock_read(clock);
}

void workload_note(struct workload *workload, uint32_t pid, uint64_t now)
{
    struct map_entry *entry = map_entry(&workload->processes, KEY(pid));
    struct busy_process *process = entry->value;
    if (!process) {
        process = entry->value = NEW(struct busy_process);
        process->cpu_time = cpu_time_of(pid);
    }
    process->last_fired = now;
}

struct measurement {
    uint64_t now, work;
    bool keep_quiet;
};

static bool measure_process(struct map_entry *entry, void *context)
{
    struct measurement *measurement = context;
    struct busy_process *process = entry->value;
    uint32_t pid = *(const uint32_t *)map_key(entry);
    uint64_t time = cpu_time_of(pid);
    if (time > process->cpu_time)
        measurement->work += time - process->cpu_time;
    process->cpu_time = time;
    bool gone = (pid && !time) ||
                (!measurement->keep_quiet && measurement->now - process->last_fired > FORGET_AFTER);
    if (gone)
        free(process);
    return gone;
}

uint64_t workload_measure(struct workload *workload, uint64_t now, bool keep_quiet)
{
    struct measurement measurement = {.now = now, .keep_quiet = keep_quiet};
    map_sweep(&workload->processes, measure_process, &measurement);
    return measurement.work;
}

void workload_guard(struct workload *workload)
{
    map_clear(&workload->processes, free);
}
