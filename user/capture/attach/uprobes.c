/* Uprobes, with breakpoints in the selected processes only.
 *
 * A uprobe_multi link can name one process but not its children, and an inherited event of the
 * uprobe PMU makes fork fail. So a command gets a tracefs event, opened twice: inherited and with
 * no program, which places the breakpoints; and not inherited, to carry the program. One event
 * cannot do both, since the kernel takes the program away from all when the first child exits.
 *
 * An inherited perf event remembers the task that it was made for, and the breakpoints stay in a
 * process as long as one such event lives. But to switch quickly between related tasks the kernel
 * swaps their events, and then one's exit takes the other's breakpoints away. Since Linux 6.12 an
 * event that samples its own count prevents the swap. Before that, each descendant is given an
 * event of its own, a child, as soon as it is seen.
 */
#include "capture/attach/uprobes.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <linux/capability.h>

#include "base/notice.h"
#include "capture/load/features.h"
#include "kernel/perf.h"
#include "process/proc.h"

#define PMU_SEMAPHORE_SHIFT 32

static int program_of(const struct attach_context *context)
{
    const int *fds = context->programs->fds;
    return fds[PROGRAM_SLEEPABLE_UPROBE] >= 0 ? fds[PROGRAM_SLEEPABLE_UPROBE] : fds[PROGRAM_UPROBE];
}

static int link_many(const struct attach_context *context, struct group *group, const char *path,
                     uint64_t *indexes, size_t count)
{
    SCOPED(heap) uint64_t *offsets = xcalloc(2 * count, sizeof(*offsets));
    for (size_t i = 0; i < count; i++) {
        offsets[i] = group_site(context, indexes[i])->file_offset;
        offsets[count + i] = group_site(context, indexes[i])->semaphore;
    }
    struct uprobe_multi_attr attributes = {
        .program_fd = (uint32_t)program_of(context),
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)offsets,
        .semaphores = (uintptr_t)(offsets + count),
        .cookies = (uintptr_t)indexes,
        .count = (uint32_t)count,
        .flags = site_is_return(group->first) ? UPROBE_MULTI_RETURN : 0};
    size_t before = group->fds.count;
    for (size_t i = 0; i < context->pids.count || !i; i++) {
        attributes.pid = context->pids.count ? (uint32_t)context->pids.items[i] : 0;
        int failure = group_keep(
            group, (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes)));
        if (!failure || failure == ESRCH)
            continue;
        group_close_after(group, before);
        return failure;
    }
    return 0;
}

/* One bad site fails the whole link, so halve until it stands alone. */
static struct error *attach_many(const struct attach_context *context, struct group *group,
                                 const char *path, uint64_t *indexes, size_t count)
{
    int failure = link_many(context, group, path, indexes, count);
    if (!failure)
        return NULL;
    if (count == 1)
        return group_refusal(context, indexes, failure);
    TRY(attach_many(context, group, path, indexes, count / 2));
    return attach_many(context, group, path, indexes + count / 2, count - count / 2);
}

static int define(const struct attach_context *context, struct group *group, const char *path,
                  const uint64_t *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct site *site = group_site(context, indexes[i]);
        SCOPED(text) struct text target = {0};
        text_printf(&target, "%s:0x%" PRIx64, path, site->file_offset);
        if (site->semaphore)
            text_printf(&target, "(0x%" PRIx64 ")", site->semaphore);
        int failure = tracefs_event_add(VEC_LAST(&group->events), "uprobe_events",
                                        site_is_return(site) ? "r" : "p", text_string(&target))
                          ?: group_map_address(context, group, site->file_offset, indexes[i]);
        if (failure)
            return failure;
    }
    return 0;
}

static int open_inherited(const struct attach_context *context, struct group *group,
                          struct perf_event_attr attributes)
{
    SCOPED(vec) struct numbers tids = {0};
    VEC_EACH(pid, &context->pids)
        proc_threads(*pid, &tids);
    attributes.inherit = true;
    VEC_EACH(tid, &tids) {
        attributes.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
        int event = group->needs_child_events ? -1 : perf_open(attributes, (int)*tid, -1);
        if (event < 0 && (group->needs_child_events || errno == EINVAL)) {
            group->needs_child_events = true;
            attributes.sample_type = 0;
            event = perf_open(attributes, (int)*tid, -1);
        }
        int failure = group_keep(group, event);
        if (failure && failure != ESRCH)
            return failure;
    }
    return 0;
}

void uprobes_open_child_events(struct group *group, uint32_t pid)
{
    VEC_EACH(event, &group->events) {
        struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT,
                                             .config = tracefs_event_id(event)};
        group_keep(group, perf_open(attributes, (int)pid, -1));
    }
}

static int open_tracefs_event(const struct attach_context *context, struct group *group,
                              uint64_t cookie)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT,
                                         .config = tracefs_event_id(VEC_LAST(&group->events))};
    if (!context->pids.count)
        return group_link(group, perf_open(attributes, -1, 0), program_of(context), cookie);
    bool linked = false;
    VEC_EACH(pid, &context->pids) {
        int event = perf_open(attributes, (int)*pid, -1);
        int failure = linked ? group_keep(group, event)
                             : group_link(group, event, program_of(context), cookie);
        if (failure && failure != ESRCH)
            return failure;
        linked |= !failure;
    }
    return context->descendants ? open_inherited(context, group, attributes) : 0;
}

static struct error *attach_through_tracefs(const struct attach_context *context,
                                            struct group *group, const char *path,
                                            uint64_t *indexes, size_t count)
{
    size_t before = group->fds.count;
    VEC_PUSH(&group->events, (struct tracefs_event){0});
    int failure = define(context, group, path, indexes, count)
                      ?: open_tracefs_event(context, group,
                                            count == 1 ? indexes[0] : COOKIE_GROUP | group->number);
    if (!failure)
        return NULL;
    group_close_after(group, before);
    tracefs_event_remove(&group->events.items[--group->events.count]);
    if (count == 1)
        return group_refusal(context, indexes, failure);
    TRY(attach_through_tracefs(context, group, path, indexes, count / 2));
    return attach_through_tracefs(context, group, path, indexes + count / 2, count - count / 2);
}

static struct error *attach_singly(const struct attach_context *context, struct group *group,
                                   const char *path)
{
    size_t pids = context->descendants ? 0 : context->pids.count;
    if (context->descendants)
        notice_once(NOTICE_WARNING, "without tracefs, every process that maps a probed file takes "
                                    "its breakpoints, though only the command's hits count");
    VEC_EACH(index, &group->indexes) {
        const struct site *site = group_site(context, *index);
        struct perf_event_attr attributes = {.type = probe_event_type("uprobe"),
                                             .uprobe_path = (uintptr_t)path,
                                             .probe_offset = site->file_offset,
                                             .config = (site_is_return(site) ? PMU_RETURN : 0) |
                                                       site->semaphore << PMU_SEMAPHORE_SHIFT};
        int failure = 0;
        for (size_t i = 0; (i < pids || !i) && (!failure || failure == ESRCH); i++)
            failure = group_link(group,
                                 pids ? perf_open(attributes, (int)context->pids.items[i], -1)
                                      : perf_open(attributes, -1, 0),
                                 program_of(context), *index);
        if (failure && failure != ESRCH)
            TRY(group_refusal(context, index, failure));
    }
    return NULL;
}

struct error *attach_uprobes(const struct attach_context *context, struct group *group)
{
    SCOPED(heap) char *path = xformat("/proc/self/fd/%d", group->first->object->fd);
    if (context->programs->config.uprobe_multi) {
        group->method = "uprobe_multi";
        return attach_many(context, group, path, group->indexes.items, group->indexes.count);
    }
    /* A tracefs event with many probes is detached as quickly as one probe, and the uprobe PMU
     * needs CAP_SYS_ADMIN. */
    if ((context->descendants || group->indexes.count > 1 || !has_capability(CAP_SYS_ADMIN)) &&
        feature_present(FEATURE_TRACEFS)) {
        group->method = "tracefs uprobe";
        return attach_through_tracefs(context, group, path, group->indexes.items,
                                      group->indexes.count);
    }
    group->method = "uprobe";
    return attach_singly(context, group, path);
}
