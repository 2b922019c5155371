#include "process/address_spaces.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/thread.h"

#define FOREVER UINT64_MAX
#define REREAD_PERIOD (200 * MILLISECOND)
/* A process is checked for munmap soon after it maps something, and then ever less often. */
#define FIRST_CHECK (2 * SECOND)
#define LONGEST_CHECK_PERIOD (600 * SECOND)

/* A process's root directory. It is kept open, since files are looked for after the process has
 * gone. */
struct root {
    unsigned references;
    int fd;
};

struct dated_mapping {
    struct mapping mapping;
    uint64_t since, until;
    uint64_t confirmed; /* the last time at which it is known to have been there */
};

struct process {
    VEC(struct dated_mapping) history; /* later ones hide earlier ones */
    struct root *root;                 /* NULL for the tracer's own */
    struct object *generated;
    uint64_t exited; /* when its first thread ended, or 0 */
    uint64_t last_read;
    uint64_t last_mapped, next_check; /* 0 until an event adds a mapping */

    struct snapshot *snapshot; /* the last one made, or NULL; dropped by any change */
    uint64_t snapshot_since, snapshot_until;
};

struct address_spaces {
    struct files *files;
    struct map processes;
    mapping_listener *listener;
    void *context;
    uint64_t lost_track; /* when events were last lost */
};

struct address_spaces *address_spaces_new(struct files *files, mapping_listener *listener,
                                          void *context)
{
    struct address_spaces *spaces = NEW(struct address_spaces);
    *spaces = (struct address_spaces){.files = files, .listener = listener, .context = context};
    return spaces;
}

static void set_root(struct process *process, struct root *root)
{
    if (root)
        root->references++;
    if (process->root && !--process->root->references) {
        fd_guard(&process->root->fd);
        free(process->root);
    }
    process->root = root;
}

static int root_of(const struct process *process)
{
    return process->root ? process->root->fd : OWN_ROOT;
}

static void look_up_root(struct process *process, uint32_t pid)
{
    int fd;
    if (!proc_open_root(pid, &fd))
        return;
    struct root *root = fd == OWN_ROOT ? NULL : NEW(struct root);
    if (root)
        root->fd = fd;
    set_root(process, root);
}

static void drop_snapshot(struct process *process)
{
    snapshot_release(TAKE(process->snapshot));
}

static void add_to_history(struct process *process, const struct mapping *mapping, uint64_t since)
{
    VEC_PUSH(&process->history, (struct dated_mapping){*mapping, since, FOREVER, since});
    object_hold(mapping->object);
    if (mapping->file)
        mapping->file->mappings++;
    drop_snapshot(process);
}

static void set_end(struct process *process, struct dated_mapping *dated, uint64_t until)
{
    if (dated->until != until)
        drop_snapshot(process);
    dated->until = until;
}

static void release_mapping(const struct mapping *mapping)
{
    if (mapping->file)
        mapping->file->mappings--;
    object_release(mapping->object);
}

static void free_process(void *data)
{
    struct process *process = data;
    VEC_EACH(dated, &process->history)
        release_mapping(&dated->mapping);
    VEC_FREE(&process->history);
    drop_snapshot(process);
    object_release(process->generated);
    set_root(process, NULL);
    free(process);
}

void address_spaces_free(struct address_spaces *spaces)
{
    if (spaces)
        map_clear(&spaces->processes, free_process);
    free(spaces);
}

static struct process *process_of(struct address_spaces *spaces, uint32_t pid)
{
    ASSERT_THREAD(THREAD_DRAIN);
    struct map_entry *entry = map_entry(&spaces->processes, KEY(pid));
    if (!entry->value)
        entry->value = NEW(struct process);
    return entry->value;
}

bool address_spaces_know(const struct address_spaces *spaces, uint32_t pid)
{
    return map_get(&spaces->processes, KEY(pid));
}

static void end_mappings(struct process *process, uint64_t time)
{
    VEC_EACH(dated, &process->history)
        if (dated->until == FOREVER)
            set_end(process, dated, time);
}

static struct object *generated_code(struct process *process, uint32_t pid)
{
    if (!process->generated) {
        process->generated = object_new(OBJECT_JIT, "[jit]");
        process->generated->map_path =
            xformat("/tmp/perf-%" PRIu64 ".map", proc_status_number(pid, "NSpid") ?: pid);
        object_set_root(process->generated, root_of(process));
    }
    return process->generated;
}

static bool is_anonymous(const struct mapped_file *mapped)
{
    const char *path = mapped->path;
    return !*path || starts_with(path, "//anon") || starts_with(path, "[anon") ||
           starts_with(path, "[heap") || starts_with(path, "[stack") ||
           starts_with(path, "/dev/zero") || starts_with(path, "/anon_hugepage");
}

/* The result's object is held for the caller. */
static struct mapping describe(struct address_spaces *spaces, struct process *process,
                               const struct mapped_file *mapped)
{
    struct mapping mapping = {.start = mapped->start, .end = mapped->end, .offset = mapped->offset};
    if (!strcmp(mapped->path, "[vdso]")) {
        mapping.offset = 0;
        mapping.file = mapped->start >> 32 ? files_vdso(spaces->files) : NULL;
    } else if (mapped->inode && !is_anonymous(mapped)) {
        mapping.file = files_open_mapped(spaces->files, mapped, root_of(process));
    }
    if (mapping.file) {
        mapping.object = object_hold(mapping.file->object);
    } else if (is_anonymous(mapped) || starts_with(mapped->path, "/memfd:")) {
        mapping.kind = MAPPING_GENERATED;
        mapping.object = object_hold(generated_code(process, mapped->pid));
    } else {
        SCOPED(heap) char *path = mapped_file_path(mapped);
        mapping.kind = MAPPING_UNREADABLE;
        mapping.object = object_new(OBJECT_FILE, path);
    }
    return mapping;
}

static bool covers(const struct mapping *outer, const struct mapping *inner)
{
    return outer->start <= inner->start && outer->end >= inner->end;
}

/* Whether `old` already says all that `new` does, as when mprotect restores part of it. */
static bool includes(const struct mapping *old, const struct mapping *new)
{
    return old->object == new->object &&covers(old, new) &&
           (new->kind == MAPPING_GENERATED || old->start - old->offset == new->start - new->offset);
}

/* Returns false if the mapping was known already. */
static bool add_mapping(struct address_spaces *spaces, struct process *process,
                        const struct mapped_file *mapped, uint64_t since)
{
    struct mapping mapping = describe(spaces, process, mapped);
    SCOPED(object) struct object *held = mapping.object;
    bool hidden = false;
    for (size_t i = process->history.count; i--;) {
        struct dated_mapping *old = &process->history.items[i];
        /* One that was ended only because events were lost is revived if it is still there. */
        bool unsure = spaces->lost_track && old->until == spaces->lost_track;
        if ((old->until != FOREVER && !unsure) || old->mapping.end <= mapping.start ||
            old->mapping.start >= mapping.end)
            continue;
        if (!hidden && includes(&old->mapping, &mapping)) {
            set_end(process, old, FOREVER);
            old->confirmed = MAX(old->confirmed, since);
            return false;
        }
        hidden = true;
        if (covers(&mapping, &old->mapping) && !unsure)
            set_end(process, old, since);
    }
    add_to_history(process, &mapping, since);
    if (mapping.file)
        spaces->listener(spaces->context, mapped->pid, mapping.file);
    return true;
}

struct reading {
    struct address_spaces *spaces;
    struct process *process;
    uint64_t since;
};

static void add_from_proc(void *context, const struct mapped_file *mapped)
{
    const struct reading *reading = context;
    add_mapping(reading->spaces, reading->process, mapped, reading->since);
}

void address_spaces_read(struct address_spaces *spaces, uint32_t pid, uint64_t since)
{
    struct process *process = process_of(spaces, pid);
    process->last_read = clock_now();
    look_up_root(process, pid);
    if (!proc_each_mapping(pid, add_from_proc, &(struct reading){spaces, process, since}))
        process->exited = process->last_read;
}

void address_spaces_refresh(struct address_spaces *spaces, uint32_t pid)
{
    const struct process *process = process_of(spaces, pid);
    if (process->exited || clock_now() - process->last_read < REREAD_PERIOD)
        return;
    /* With no event from the process, and none lost, what /proc shows now has held all along. */
    address_spaces_read(spaces, pid,
                        process->history.count || spaces->lost_track ? clock_now() : 0);
}

void address_spaces_map(struct address_spaces *spaces, const struct mapped_file *mapped)
{
    struct process *process = process_of(spaces, mapped->pid);
    if (!add_mapping(spaces, process, mapped, mapped->time))
        return;
    process->last_mapped = mapped->time;
    process->next_check = MIN(process->next_check ?: FOREVER, mapped->time + FIRST_CHECK);
}

static void start_afresh(struct process *process, uint64_t time)
{
    end_mappings(process, time);
    object_release(TAKE(process->generated));
    process->exited = 0;
}

void address_spaces_fork(struct address_spaces *spaces, uint32_t parent_pid, uint32_t child_pid,
                         uint64_t time)
{
    struct process *child = process_of(spaces, child_pid);
    const struct process *parent = map_get(&spaces->processes, KEY(parent_pid));
    if (!parent || parent == child)
        return;
    start_afresh(child, time);
    set_root(child, parent->root);
    child->generated = object_hold(parent->generated);
    VEC_EACH(dated, &parent->history)
        if (dated->until == FOREVER)
            add_to_history(child, &dated->mapping, time);
}

void address_spaces_exec(struct address_spaces *spaces, uint32_t pid, uint64_t time)
{
    struct process *process = process_of(spaces, pid);
    start_afresh(process, time);
    look_up_root(process, pid);
}

void address_spaces_exit(struct address_spaces *spaces, uint32_t pid, uint64_t time)
{
    struct process *process = map_get(&spaces->processes, KEY(pid));
    if (process)
        process->exited = time;
}

void address_spaces_lose_track(struct address_spaces *spaces, uint64_t time)
{
    spaces->lost_track = time;
    SCOPED(vec) struct numbers pids = {0};
    MAP_EACH(entry, &spaces->processes) {
        end_mappings(entry->value, time);
        VEC_PUSH(&pids, *(const uint32_t *)map_key(entry));
    }
    VEC_EACH(pid, &pids)
        address_spaces_read(spaces, (uint32_t)*pid, clock_now());
}

/* Whether a part of a mapping is left: for a file, at the offset that it had. */
static bool is_listed(const struct maps_listing *listing, const struct mapping *mapping)
{
    for (size_t i = VEC_UPPER_BOUND(&listing->ranges, start, mapping->end - 1); i--;) {
        const struct mapped_range *range = &listing->ranges.items[i];
        if (range->end <= mapping->start)
            break;
        if (mapping->kind != MAPPING_FILE ||
            range->start - range->offset == mapping->start - mapping->offset)
            return true;
    }
    return false;
}

void address_spaces_reconcile(struct address_spaces *spaces, const struct maps_listing *listing)
{
    struct process *process = map_get(&spaces->processes, KEY(listing->pid));
    /* A process that shows no code is on its way out, and may still fire probes. */
    if (!process || !listing->ranges.count)
        return;
    VEC_EACH(dated, &process->history)
        if (dated->until == FOREVER && dated->confirmed < listing->began &&
            !is_listed(listing, &dated->mapping))
            set_end(process, dated, listing->ended);
}

static bool held_at(const struct dated_mapping *dated, uint64_t time)
{
    return !time || (time >= dated->since && time < dated->until);
}

/* Narrows the span of time in which the process's snapshot holds, given a moment of change. */
static void note_change(struct process *process, uint64_t time, uint64_t change)
{
    if (change <= time)
        process->snapshot_since = MAX(process->snapshot_since, change);
    else
        process->snapshot_until = MIN(process->snapshot_until, change);
}

static void take_snapshot(struct process *process, uint64_t time)
{
    drop_snapshot(process);
    process->snapshot = snapshot_new();
    process->snapshot_since = time ? 1 : 0;
    process->snapshot_until = time ? FOREVER : 1;
    VEC_EACH(dated, &process->history) {
        note_change(process, time, dated->since);
        note_change(process, time, dated->until);
        if (held_at(dated, time))
            snapshot_add(process->snapshot, &dated->mapping);
    }
}

struct snapshot *address_spaces_snapshot(struct address_spaces *spaces, uint32_t pid, uint64_t time)
{
    if (!pid)
        return NULL;
    struct process *process = process_of(spaces, pid);
    if (!process->history.count)
        address_spaces_refresh(spaces, pid);
    if (!process->snapshot || time < process->snapshot_since || time >= process->snapshot_until)
        take_snapshot(process, time);
    return snapshot_hold(process->snapshot);
}

struct object *address_spaces_find_data(struct address_spaces *spaces, uint32_t pid, uint64_t time,
                                        uint64_t address, uint64_t *link_address)
{
    const struct process *process = map_get(&spaces->processes, KEY(pid));
    for (size_t i = process ? process->history.count : 0; i--;) {
        const struct mapping *mapping = &process->history.items[i].mapping;
        uint64_t bias;
        if (mapping->kind != MAPPING_FILE || !held_at(&process->history.items[i], time) ||
            !segments_bias(&mapping->object->segments, mapping->start, mapping->offset, &bias))
            continue;
        *link_address = address - bias;
        VEC_EACH(segment, &mapping->object->segments)
            if (*link_address - segment->address < segment->memory_size)
                return mapping->object;
    }
    return NULL;
}

struct object *address_spaces_generated_code(const struct address_spaces *spaces, uint32_t pid)
{
    const struct process *process = map_get(&spaces->processes, KEY(pid));
    return process ? process->generated : NULL;
}

struct sweep {
    uint64_t horizon;
    struct sweep_findings *findings;
};

static bool sweep_process(struct map_entry *entry, void *context)
{
    const struct sweep *sweep = context;
    struct process *process = entry->value;
    uint32_t pid = *(const uint32_t *)map_key(entry);
    if (process->exited && process->exited < sweep->horizon) {
        /* Its other threads may have run until now. */
        if (proc_is_gone(pid))
            end_mappings(process, clock_now());
        else if (proc_is_running(pid))
            VEC_PUSH(&sweep->findings->escaped, pid);
    }
    if (process->next_check && process->next_check <= sweep->horizon) {
        VEC_PUSH(&sweep->findings->to_reconcile, pid);
        uint64_t quiet_for = sweep->horizon - MIN(process->last_mapped, sweep->horizon);
        process->next_check =
            sweep->horizon + MIN(MAX(quiet_for, FIRST_CHECK), LONGEST_CHECK_PERIOD);
    }
    drop_snapshot(process);
    size_t kept = 0;
    VEC_EACH(dated, &process->history) {
        if (dated->until >= sweep->horizon)
            process->history.items[kept++] = *dated;
        else
            release_mapping(&dated->mapping);
    }
    process->history.count = kept;
    if (!kept)
        free_process(process);
    return !kept;
}

void address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon,
                          struct sweep_findings *findings)
{
    ASSERT_THREAD(THREAD_DRAIN);
    map_sweep(&spaces->processes, sweep_process, &(struct sweep){horizon, findings});
}

size_t address_spaces_count(const struct address_spaces *spaces)
{
    return spaces->processes.count;
}
