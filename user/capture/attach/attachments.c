#include "capture/attach/attachments.h"

#include <bpf/bpf.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/notice.h"
#include "base/thread.h"
#include "capture/attach/group.h"
#include "capture/load/selection.h"

#define CLOSING_THREADS 64

struct attachments {
    struct site_table *table;
    bool by_probe;
    VEC(struct group *) groups;
    struct map places; /* how many sites each place has */
    struct map seen;   /* places, for each probe */
    struct map paused; /* probes */
};

/* The kernel puts a uprobe on the inode that holds the data, whatever overlay led to it. */
struct place {
    struct file_key file;
    uint64_t address;
    uint32_t kind, silent;
};

struct attachments *attachments_new(struct site_table *table, bool by_probe)
{
    struct attachments *attachments = NEW(struct attachments);
    *attachments = (struct attachments){.table = table, .by_probe = by_probe};
    return attachments;
}

struct closing {
    VEC(int) fds;
    atomic_size_t next;
};

static void *close_some(void *argument)
{
    struct closing *closing = argument;
    for (size_t i; (i = closing->next++) < closing->fds.count;)
        close(closing->fds.items[i]);
    return NULL;
}

/* Detaches the groups of one probe, or of all for NULL. */
static void detach(struct attachments *attachments, const uint32_t *probe)
{
    struct closing closing = {0};
    VEC_EACH(group, &attachments->groups)
        while ((!probe || (*group)->first->probe == *probe) && (*group)->fds.count)
            VEC_PUSH(&closing.fds, (*group)->fds.items[--(*group)->fds.count]);
    pthread_t threads[CLOSING_THREADS];
    size_t started = 0;
    while (started + 1 < MIN(closing.fds.count, CLOSING_THREADS) &&
           succeeded(thread_start(&threads[started], THREAD_HELPER, close_some, &closing)))
        started++;
    close_some(&closing);
    while (started)
        pthread_join(threads[--started], NULL);
    VEC_FREE(&closing.fds);
    VEC_EACH(group, &attachments->groups)
        if (!probe || (*group)->first->probe == *probe)
            group_detach(*group);
}

void attachments_free(struct attachments *attachments)
{
    if (!attachments)
        return;
    detach(attachments, NULL);
    VEC_EACH(group, &attachments->groups) {
        group_free(*group);
        free(*group);
    }
    VEC_FREE(&attachments->groups);
    map_guard(&attachments->places);
    map_guard(&attachments->seen);
    map_guard(&attachments->paused);
    free(attachments);
}

static bool is_uprobe(const struct site *site)
{
    return site->kind == SITE_UPROBE || site->kind == SITE_URETPROBE;
}

struct error *attachments_add(struct attachments *attachments, struct site *const *sites,
                              size_t count)
{
    SCOPED(map) struct map new_groups = {0};
    const struct object *identified = NULL;
    struct identity identity = {0};
    for (size_t i = 0; i < count; i++) {
        const struct site *site = sites[i];
        struct place place = {.address = site->runtime_address,
                              .kind = site->kind,
                              .silent = site->entry.flags & SITE_SILENT};
        if (is_uprobe(site)) {
            if (identified != site->object)
                programs_identify(attachments->table->programs, (identified = site->object)->fd,
                                  &identity);
            place.file = identity.key;
            place.address = site->file_offset;
        }
        struct {
            struct place place;
            uint64_t probe, other;
        } key = {place, site->probe, 0};
        const struct map_entry *seen =
            is_uprobe(site) ? map_find(&attachments->seen, KEY(key)) : NULL;
        if (seen && seen->value != site->object)
            continue;
        map_entry(&attachments->seen, KEY(key))->value = site->object;

        /* Within a group a place tells the site, so two sites at one place go in different groups.
         */
        key.other = map_entry(&attachments->places, KEY(place))->number++;
        key.place.address = 0;
        key.probe = attachments->by_probe ? site->probe : 0;
        struct map_entry *entry = map_entry(&new_groups, KEY(key));
        if (!entry->value) {
            struct group *group = entry->value = NEW(struct group);
            *group = (struct group){.number = (uint32_t)attachments->groups.count, .first = site};
            VEC_PUSH(&attachments->groups, group);
        }
        TRY(site_table_add(attachments->table, site));
        VEC_PUSH(&((struct group *)entry->value)->indexes, attachments->table->count - 1);
    }
    return NULL;
}

static struct error *arm(const struct attach_context *context, struct group *group)
{
    struct error *error;
    if (is_uprobe(group->first))
        error = attach_uprobes(context, group);
    else if (group->first->kind == SITE_KPROBE || group->first->kind == SITE_KRETPROBE)
        error = attach_kprobes(context, group);
    else
        error = attach_perf_events(context, group);
    group_prune(group);
    group->armed = true;
    if (!error && group->indexes.count)
        notice_once(NOTICE_DETAIL, "%s%s: by %s", group->first->description,
                    group->indexes.count > 1 ? " and others" : "", group->method);
    return error;
}

struct error *attachments_arm(struct attachments *attachments, bool watchpoints)
{
    const struct programs *programs = attachments->table->programs;
    const struct settings *settings = &programs->config.settings;
    SCOPED(vec) struct numbers pids = {0};
    if (settings->by_process)
        selection_list(programs, &pids);
    /* With no pid left, the groups would go to the whole host. */
    if (settings->by_process && !pids.count)
        return NULL;
    struct attach_context context = {programs, attachments->table, pids, settings->follow_forks};
    /* The newest probe at a place runs first, and an entry must be saved before its return. */
    for (uint32_t silent = 0; silent <= SITE_SILENT; silent += SITE_SILENT) {
        VEC_EACH(each, &attachments->groups) {
            struct group *group = *each;
            uint32_t probe = group->first->probe;
            if (!group->armed && group->indexes.count &&
                (group->first->entry.flags & SITE_SILENT) == silent &&
                (watchpoints || group->first->kind != SITE_WATCH) &&
                !map_find(&attachments->paused, KEY(probe)))
                TRY(arm(&context, group));
        }
    }
    return NULL;
}

/* A call that began before a pause must not be taken for one that began during it. */
static void forget_calls(const struct programs *programs, uint32_t probe)
{
    int map = programs->maps[MAP_CALLS];
    VEC(struct call_key) keys = {0};
    struct call_key key;
    for (bool first = true; !bpf_map_get_next_key(map, first ? NULL : &key, &key); first = false)
        if (key.probe == probe)
            VEC_PUSH(&keys, key);
    VEC_EACH(each, &keys)
        bpf_map_delete_elem(map, each);
    VEC_FREE(&keys);
}

void attachments_pause(struct attachments *attachments, uint32_t probe)
{
    map_add(&attachments->paused, KEY(probe));
    detach(attachments, &probe);
    forget_calls(attachments->table->programs, probe);
}

void attachments_resume(struct attachments *attachments, uint32_t probe)
{
    map_remove(&attachments->paused, KEY(probe));
}

/* When a probe is removed, the kernel takes its breakpoint out of every process that no other probe
 * there wants. So add one for the tracer alone, and remove it. Other kinds of uprobe than
 * uprobe_multi leave a stranger at its first hit. */
void attachments_clear_children(struct attachments *attachments)
{
    const struct programs *programs = attachments->table->programs;
    if (!programs->config.uprobe_multi || !programs->config.settings.by_process)
        return;
    uint64_t self = (uint64_t)getpid();
    struct attach_context context = {programs, attachments->table, {&self, 1, 1}, false};
    VEC_EACH(group, &attachments->groups) {
        if (!(*group)->armed || !(*group)->indexes.count || !is_uprobe((*group)->first))
            continue;
        struct group twin = {.first = (*group)->first};
        VEC_EACH(index, &(*group)->indexes)
            VEC_PUSH(&twin.indexes, *index);
        error_free(attach_uprobes(&context, &twin));
        group_free(&twin);
    }
}

void attachments_pin_children(struct attachments *attachments, const struct numbers *pids)
{
    VEC_EACH(group, &attachments->groups)
        if ((*group)->armed && (*group)->needs_pins)
            pin_uprobes(*group, pids);
}

size_t attachments_count(const struct attachments *attachments)
{
    size_t count = 0;
    VEC_EACH(group, &attachments->groups)
        count += (*group)->first->entry.flags & SITE_SILENT ? 0 : (*group)->indexes.count;
    return count;
}

uint64_t attachments_misses(const struct attachments *attachments)
{
    uint64_t misses = 0;
    VEC_EACH(group, &attachments->groups) {
        misses += (*group)->misses;
        VEC_EACH(event, &(*group)->events)
            misses += tracefs_event_misses(event);
    }
    return misses;
}
