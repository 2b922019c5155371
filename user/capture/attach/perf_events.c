#include "capture/attach/perf_events.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>

#include "base/clock.h"
#include "capture/target/targets.h"
#include "kernel/perf.h"
#include "process/proc.h"

static int on_each_cpu(const struct attach_context *context, struct group *group,
                       struct perf_event_attr attributes, uint64_t index)
{
    for (int cpu = 0; cpu < cpu_limit(); cpu++) {
        int failure = group_link(group, perf_open(attributes, -1, cpu),
                                 context->programs->fds[PROGRAM_PERF_EVENT], index);
        if (failure && failure != ENODEV)
            return failure;
    }
    return 0;
}

static int on_each_thread(const struct attach_context *context, struct group *group,
                          struct perf_event_attr attributes, uint64_t index, uint64_t pid)
{
    SCOPED(vec) struct numbers tids = {0};
    proc_threads(pid, &tids);
    attributes.inherit = true;
    attributes.inherit_thread = !context->descendants;
    VEC_EACH(tid, &tids) {
        int failure = group_link(group, perf_open(attributes, (int)*tid, -1),
                                 context->programs->fds[PROGRAM_PERF_EVENT], index);
        if (failure && failure != ESRCH)
            return failure;
    }
    return 0;
}

static int attach_timer(const struct attach_context *context, struct group *group, uint64_t index)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_period =
                                             SECOND / group_site(context, index)->frequency};
    int failure = context->pids.count ? 0 : on_each_cpu(context, group, attributes, index);
    for (size_t i = 0; i < context->pids.count && !failure; i++)
        failure = on_each_thread(context, group, attributes, index, context->pids.items[i]);
    return failure;
}

static struct error *attach_watchpoint(const struct attach_context *context, struct group *group,
                                       uint64_t *index)
{
    const struct site *site = group_site(context, *index);
    struct perf_event_attr attributes = {.type = PERF_TYPE_BREAKPOINT,
                                         .bp_type = HW_BREAKPOINT_W,
                                         .bp_len = site->watch_size,
                                         .bp_addr = site->runtime_address,
                                         .sample_period = 1};
    if (!site->object || object_is_kernel(site->object)) {
        int failure = on_each_cpu(context, group, attributes, *index);
        return failure ? group_refusal(context, index, failure) : NULL;
    }
    if (!context->pids.count)
        return error_hint(error_usage("%s: a watchpoint is set in a process", site->description),
                          "give -p PID or a command");
    attributes.remove_on_exec = true;
    bool found = false;
    VEC_EACH(pid, &context->pids) {
        uint64_t bias;
        if (!targets_bias_in((uint32_t)*pid, site->object, &bias))
            continue;
        found = true;
        attributes.bp_addr = site->address + bias;
        int failure = on_each_thread(context, group, attributes, *index, *pid);
        if (failure)
            return group_refusal(context, index, failure);
    }
    return found ? NULL
                 : error_hint(error_new("cannot watch %s: %s is not mapped in the target",
                                        site->description, site->object->path),
                              "a command has only its own program at the start; for a library's "
                              "variable, use -p");
}

struct error *attach_perf_events(const struct attach_context *context, struct group *group)
{
    group->method = "perf event";
    VEC_EACH(index, &group->indexes) {
        const struct site *site = group_site(context, *index);
        struct perf_event_attr tracepoint = {.type = PERF_TYPE_TRACEPOINT,
                                             .config = site->tracepoint_id};
        int failure = 0;
        if (site->kind == SITE_WATCH)
            TRY(attach_watchpoint(context, group, index));
        else if (site->kind == SITE_PROFILE)
            failure = attach_timer(context, group, *index);
        else
            failure = group_link(group, perf_open(tracepoint, -1, 0),
                                 context->programs->fds[PROGRAM_TRACEPOINT], *index);
        if (failure)
            TRY(group_refusal(context, index, failure));
    }
    return NULL;
}
