#include "process/address_spaces.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "process/proc.h"

#define FOREVER UINT64_MAX
#define REREAD_PERIOD (200 * MILLISECOND)

/* Kept open, since files are looked for after the process has gone. */
struct root {
    unsigned references;
    int fd;
};

struct process {
    VEC(struct mapping) mappings; /* later ones hide earlier ones */
    struct root *root;            /* NULL for the tracer's own */
    struct object *generated;
    uint64_t exited; /* when its first thread ended, or 0 */
    uint64_t last_read;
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

static void free_process(void *data)
{
    struct process *process = data;
    VEC_EACH(mapping, &process->mappings)
        object_release(mapping->object);
    VEC_FREE(&process->mappings);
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
    VEC_EACH(mapping, &process->mappings)
        if (mapping->until == FOREVER)
            mapping->until = time;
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

static struct mapping describe(struct address_spaces *spaces, struct process *process,
                               const struct mapped_file *mapped)
{
    struct mapping mapping = {mapped->start, mapped->end, mapped->offset, .until = FOREVER};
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

static void add_mapping(struct address_spaces *spaces, struct process *process,
                        const struct mapped_file *mapped, uint64_t since)
{
    struct mapping mapping = describe(spaces, process, mapped);
    mapping.since = since;
    bool hidden = false;
    for (size_t i = process->mappings.count; i--;) {
        struct mapping *old = &process->mappings.items[i];
        bool unsure = spaces->lost_track && old->until == spaces->lost_track;
        if ((old->until != FOREVER && !unsure) || old->end <= mapping.start ||
            old->start >= mapping.end)
            continue;
        bool same = old->object == mapping.object && old->start <= mapping.start &&
                    old->end >= mapping.end &&
                    (mapping.kind == MAPPING_GENERATED ||
                     old->start - old->offset == mapping.start - mapping.offset);
        if (same && !hidden) {
            old->until = FOREVER;
            object_release(mapping.object);
            return;
        }
        hidden = true;
        if (old->start >= mapping.start && old->end <= mapping.end && !unsure)
            old->until = since;
    }
    VEC_PUSH(&process->mappings, mapping);
    if (mapping.file)
        spaces->listener(spaces->context, mapped->pid, mapping.file);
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

void address_spaces_map(struct address_spaces *spaces, const struct mapped_file *mapped)
{
    add_mapping(spaces, process_of(spaces, mapped->pid), mapped, mapped->time);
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
    VEC_EACH(mapping, &parent->mappings) {
        if (mapping->until != FOREVER)
            continue;
        VEC_PUSH(&child->mappings, *mapping);
        VEC_LAST(&child->mappings)->since = time;
        object_hold(mapping->object);
    }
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

static const struct mapping *search(const struct process *process, uint64_t time, uint64_t address)
{
    for (size_t i = process->mappings.count; i--;) {
        const struct mapping *mapping = &process->mappings.items[i];
        if (address >= mapping->start && address < mapping->end &&
            (!time || (time >= mapping->since && time < mapping->until)))
            return mapping;
    }
    return NULL;
}

const struct mapping *address_spaces_find(struct address_spaces *spaces, uint32_t pid,
                                          uint64_t time, uint64_t address)
{
    if (!pid)
        return NULL;
    const struct process *process = process_of(spaces, pid);
    const struct mapping *mapping = search(process, time, address);
    if (mapping || process->exited || clock_now() - process->last_read < REREAD_PERIOD)
        return mapping;
    /* No event tells of mremap, or of a process that began while events were being lost. What
     * /proc shows may be newer than this hit, and serves those to come. */
    address_spaces_read(spaces, pid,
                        process->mappings.count || spaces->lost_track ? clock_now() : 0);
    return search(process, time, address);
}

struct object *address_spaces_find_data(struct address_spaces *spaces, uint32_t pid, uint64_t time,
                                        uint64_t address, uint64_t *link_address)
{
    const struct process *process = map_get(&spaces->processes, KEY(pid));
    for (size_t i = process ? process->mappings.count : 0; i--;) {
        const struct mapping *mapping = &process->mappings.items[i];
        uint64_t bias;
        if (mapping->kind != MAPPING_FILE ||
            (time && (time < mapping->since || time >= mapping->until)) ||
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
    struct numbers *escaped;
};

static bool sweep_process(struct map_entry *entry, void *context)
{
    const struct sweep *sweep = context;
    struct process *process = entry->value;
    uint32_t pid = *(const uint32_t *)map_key(entry);
    if (process->exited && process->exited < sweep->horizon) {
        if (kill((pid_t)pid, 0) && errno == ESRCH) {
            /* Its other threads may have run until now. */
            end_mappings(process, clock_now());
        } else if (proc_is_running(pid)) {
            VEC_PUSH(sweep->escaped, pid);
        }
    }
    size_t kept = 0;
    VEC_EACH(mapping, &process->mappings) {
        if (mapping->until >= sweep->horizon)
            process->mappings.items[kept++] = *mapping;
        else
            object_release(mapping->object);
    }
    process->mappings.count = kept;
    if (!kept)
        free_process(process);
    return !kept;
}

void address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon, struct numbers *escaped)
{
    map_sweep(&spaces->processes, sweep_process, &(struct sweep){horizon, escaped});
}

size_t address_spaces_count(const struct address_spaces *spaces)
{
    return spaces->processes.count;
}
