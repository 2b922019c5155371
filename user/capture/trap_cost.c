#include "capture/trap_cost.h"

#include <link.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define ROUNDS 5
#define CALLS 40

__attribute__((noinline)) static void trap_target(volatile int *calls)
{
    ++*calls;
}

static int note_program_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
    (void)size;
    *(uint64_t *)bias = info->dlpi_addr;
    return 1;
}

static double time_calls(void)
{
    void (*volatile call)(volatile int *) = trap_target;
    volatile int calls = 0;
    double least = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        for (int i = 0; i < CALLS; i++)
            call(&calls);
        least = fmin(least, (double)(clock_now() - start) / CALLS);
    }
    return least;
}

double measure_trap_cost(struct site_table *table, uint32_t probe, struct group *group)
{
    static char description[] = "stacktap itself";
    static struct site site = {
        .kind = SITE_UPROBE, .description = description, .entry.flags = SITE_SILENT};
    const int *fds = table->programs->fds;
    uint64_t bias = 0, self = (uint64_t)getpid();
    dl_iterate_phdr(note_program_bias, &bias);
    SCOPED(object) struct object *program = NULL;
    if ((fds[PROGRAM_UPROBE] < 0 && fds[PROGRAM_SLEEPABLE_UPROBE] < 0) ||
        !succeeded(object_open(OWN_ROOT, "/proc/self/exe", &program)) ||
        !segments_offset_of(&program->segments, (uintptr_t)trap_target - bias, &site.file_offset))
        return 0;
    site.probe = probe;
    site.object = program;
    struct attach_context context = {table->programs, table, {&self, 1, 1}, false};
    group->first = &site;
    VEC_PUSH(&group->indexes, table->count);
    double cost = succeeded(site_table_add(table, &site) ?: attach_uprobes(&context, group))
                      ? time_calls()
                      : 0;
    site.object = NULL;
    return cost;
}
