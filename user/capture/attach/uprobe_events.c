#include "capture/attach/uprobe_events.h"

#include <errno.h>
#include <inttypes.h>

#include "base/map.h"
#include "base/notice.h"
#include "base/thread.h"
#include "capture/load/selection.h"
#include "kernel/perf.h"
#include "process/proc.h"

/* Of one process. Any one holder keeps its breakpoints in, and the others are for when that thread
 * ends. */
#define MAX_HOLDERS 128
#define MAX_PASSES 8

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

static struct perf_event_attr attributes_of(const struct tracefs_event *event)
{
    return (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
                                    .config = tracefs_event_id(event)};
}

struct carrier {
    struct perf_event_attr attributes;
    int fd, failure;
};

/* While this thread lives, the kernel puts the breakpoints in stacktap's own mappings of the file,
 * and so says whether it accepts the instructions. stacktap sheds them afterwards like any other
 * process. */
static void *open_carrier(void *argument)
{
    struct carrier *carrier = argument;
    carrier->fd = perf_open(carrier->attributes, 0, -1);
    carrier->failure = carrier->fd < 0 ? errno : 0;
    return NULL;
}

static int add_carrier(const struct attach_context *context, struct group *group, uint64_t cookie)
{
    struct carrier carrier = {.attributes = attributes_of(VEC_LAST(&group->events))};
    pthread_t thread;
    if (!succeeded(thread_start(&thread, THREAD_HELPER, open_carrier, &carrier)))
        return EAGAIN;
    pthread_join(thread, NULL);
    return carrier.failure
               ?: group_link(group, carrier.fd, programs_uprobe(context->programs), cookie);
}

/* One bad site fails the whole event, so halve until it stands alone. */
static struct error *add_events(const struct attach_context *context, struct group *group,
                                const char *path, uint64_t *indexes, size_t count)
{
    VEC_PUSH(&group->events, (struct tracefs_event){0});
    int failure =
        define(context, group, path, indexes, count)
            ?: add_carrier(context, group, count == 1 ? indexes[0] : COOKIE_GROUP | group->number);
    if (!failure) {
        group_commit(context, group, LINK_LASTING);
        return NULL;
    }
    tracefs_event_remove(&group->events.items[--group->events.count]);
    if (count == 1)
        return group_refusal(context, indexes, failure);
    TRY(add_events(context, group, path, indexes, count / 2));
    return add_events(context, group, path, indexes + count / 2, count - count / 2);
}

/* Opens a holder that is not inherited, on the first of the threads that is alive. ESRCH if none
 * is. */
static int hold_one_thread(struct group *group, struct perf_event_attr attributes,
                           const struct numbers *tids)
{
    int failure = ESRCH;
    size_t tried = 0;
    while (tried < tids->count && failure == ESRCH)
        failure = group_keep(group, perf_open(attributes, (int)tids->items[tried++], -1));
    if (!failure && tried > 1 && group->events_may_swap)
        notice_once(NOTICE_WARNING,
                    "a traced process runs on without its first thread; before Linux 6.12 its "
                    "calls can go unseen for a moment when its oldest thread exits\n"
                    "to see them all, select it with --comm or --cgroup");
    return failure;
}

static int hold_inherited(const struct attach_context *context, struct group *group,
                          struct perf_event_attr attributes, uint64_t tid)
{
    attributes.inherit = true;
    attributes.inherit_thread = !context->descendants;
    struct perf_event_attr unswapped = attributes;
    unswapped.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
    int failure = group_keep(group, perf_open(unswapped, (int)tid, -1));
    if (failure != EINVAL)
        return failure;
    group->needs_fresh_holders = group->events_may_swap = true;
    return group_keep(group, perf_open(attributes, (int)tid, -1));
}

/* Gives holders to those of a process's threads that are not in `held`, and adds them to it. */
static int hold_process(const struct attach_context *context, struct group *group,
                        struct perf_event_attr attributes, uint64_t pid, struct map *held)
{
    SCOPED(vec) struct numbers tids = {0};
    proc_threads(pid, &tids);
    size_t count = tids.count;
    /* A process's children inherit from the very thread that forks. */
    if (count > MAX_HOLDERS && !context->descendants) {
        count = MAX_HOLDERS;
        group->needs_fresh_holders = true;
    }
    size_t before = held->count;
    for (size_t i = 0; i < count; i++) {
        int failure = map_add(held, KEY(tids.items[i]))
                          ? hold_inherited(context, group, attributes, tids.items[i])
                          : 0;
        if (failure && failure != ESRCH)
            return failure;
    }
    int failure = group->needs_fresh_holders && held->count > before
                      ? hold_one_thread(group, attributes, &tids)
                      : 0;
    return failure == ESRCH ? 0 : failure;
}

/* A task that is born before its parent has a holder inherits none, so this looks again until it
 * finds no new one. */
static int hold_selection(const struct attach_context *context, struct group *group,
                          struct perf_event_attr attributes)
{
    SCOPED(map) struct map held = {0};
    size_t before = SIZE_MAX;
    for (int pass = 0; pass < MAX_PASSES && held.count != before; pass++) {
        before = held.count;
        SCOPED(vec) struct numbers now = {0};
        if (context->descendants)
            selection_list(context->programs, &now);
        VEC_EACH(pid, context->descendants ? &now : &context->pids) {
            int failure = hold_process(context, group, attributes, *pid, &held);
            group_commit(context, group, LINK_WHOLE);
            if (failure)
                return failure;
        }
    }
    return 0;
}

struct error *uprobe_events_attach(const struct attach_context *context, struct group *group,
                                   const char *path)
{
    group->keeps_events = true;
    if (!group->events.count)
        TRY(add_events(context, group, path, group->indexes.items, group->indexes.count));
    VEC_EACH(event, &group->events) {
        int failure = context->pids.count
                          ? hold_selection(context, group, attributes_of(event))
                          : group_keep(group, perf_open(attributes_of(event), -1, 0));
        if (failure)
            return group_error(group->first, failure);
    }
    return NULL;
}

bool uprobe_events_hold(const struct attach_context *context, struct group *group, uint32_t pid)
{
    SCOPED(vec) struct numbers tids = {0};
    proc_threads(pid, &tids);
    VEC_EACH(event, &group->events)
        hold_one_thread(group, attributes_of(event), &tids);
    bool opened = group->fds.count;
    if (opened)
        links_close(context->links, (struct link_owner){group->account, group->number, pid});
    group_commit(context, group, pid);
    return opened;
}
