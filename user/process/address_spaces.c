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
    VEC(struct region) regions; /* later ones hide earlier ones */
    struct root *root;          /* NULL for the tracer's own */
    struct object *generated;
    uint64_t exited; /* when its first thread ended, or 0 */
    uint64_t last_read;
};

struct spaces {
    struct files *files;
    struct map processes;
    mapping_listener *listener;
    void *context;
    uint64_t lost_track; /* when events were last lost */
};

struct spaces *spaces_new(struct files *files, mapping_listener *listener, void *context)
{
    struct spaces *spaces = NEW(struct spaces);
    *spaces = (struct spaces){.files = files, .listener = listener, .context = context};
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
    VEC_EACH(region, &process->regions)
        object_release(region->object);
    VEC_FREE(&process->regions);
    object_release(process->generated);
    set_root(process, NULL);
    free(process);
}

void spaces_free(struct spaces *spaces)
{
    if (spaces)
        map_clear(&spaces->processes, free_process);
    free(spaces);
}

static struct process *process_of(struct spaces *spaces, uint32_t pid)
{
    struct map_entry *entry = map_entry(&spaces->processes, KEY(pid));
    if (!entry->value)
        entry->value = NEW(struct process);
    return entry->value;
}

bool spaces_know(const struct spaces *spaces, uint32_t pid)
{
    return map_get(&spaces->processes, KEY(pid));
}

static void end_regions(struct process *process, uint64_t time)
{
    VEC_EACH(region, &process->regions)
        if (region->until == FOREVER)
            region->until = time;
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

static struct region describe(struct spaces *spaces, struct process *process,
                              const struct mapped_file *mapped)
{
    struct region region = {mapped->start, mapped->end, mapped->offset, .until = FOREVER};
    if (!strcmp(mapped->path, "[vdso]")) {
        region.offset = 0;
        region.file = mapped->start >> 32 ? files_vdso(spaces->files) : NULL;
    } else if (mapped->inode && !is_anonymous(mapped)) {
        region.file = files_open_mapped(spaces->files, mapped, root_of(process));
    }
    if (region.file) {
        region.object = object_hold(region.file->object);
    } else if (is_anonymous(mapped) || starts_with(mapped->path, "/memfd:")) {
        region.kind = REGION_GENERATED;
        region.object = object_hold(generated_code(process, mapped->pid));
    } else {
        SCOPED(heap) char *path = mapped_file_path(mapped);
        region.kind = REGION_UNREADABLE;
        region.object = object_new(OBJECT_FILE, path);
    }
    return region;
}

static void add_region(struct spaces *spaces, struct process *process,
                       const struct mapped_file *mapped, uint64_t since)
{
    struct region region = describe(spaces, process, mapped);
    region.since = since;
    bool hidden = false;
    for (size_t i = process->regions.count; i--;) {
        struct region *old = &process->regions.items[i];
        bool unsure = spaces->lost_track && old->until == spaces->lost_track;
        if ((old->until != FOREVER && !unsure) || old->end <= region.start ||
            old->start >= region.end)
            continue;
        bool same = old->object == region.object && old->start <= region.start &&
                    old->end >= region.end &&
                    (region.kind == REGION_GENERATED ||
                     old->start - old->offset == region.start - region.offset);
        if (same && !hidden) {
            old->until = FOREVER;
            object_release(region.object);
            return;
        }
        hidden = true;
        if (old->start >= region.start && old->end <= region.end && !unsure)
            old->until = since;
    }
    VEC_PUSH(&process->regions, region);
    if (region.file)
        spaces->listener(spaces->context, mapped->pid, region.file);
}

struct reading {
    struct spaces *spaces;
    struct process *process;
    uint64_t since;
};

static void add_from_proc(void *context, const struct mapped_file *mapped)
{
    const struct reading *reading = context;
    add_region(reading->spaces, reading->process, mapped, reading->since);
}

void spaces_read(struct spaces *spaces, uint32_t pid, uint64_t since)
{
    struct process *process = process_of(spaces, pid);
    process->last_read = clock_now();
    look_up_root(process, pid);
    if (!proc_each_mapping(pid, add_from_proc, &(struct reading){spaces, process, since}))
        process->exited = process->last_read;
}

void spaces_map(struct spaces *spaces, const struct mapped_file *mapped)
{
    add_region(spaces, process_of(spaces, mapped->pid), mapped, mapped->time);
}

static void start_afresh(struct process *process, uint64_t time)
{
    end_regions(process, time);
    object_release(TAKE(process->generated));
    process->exited = 0;
}

void spaces_fork(struct spaces *spaces, uint32_t parent_pid, uint32_t child_pid, uint64_t time)
{
    struct process *child = process_of(spaces, child_pid);
    const struct process *parent = map_get(&spaces->processes, KEY(parent_pid));
    if (!parent || parent == child)
        return;
    start_afresh(child, time);
    set_root(child, parent->root);
    child->generated = object_hold(parent->generated);
    VEC_EACH(region, &parent->regions) {
        if (region->until != FOREVER)
            continue;
        VEC_PUSH(&child->regions, *region);
        VEC_LAST(&child->regions)->since = time;
        object_hold(region->object);
    }
}

void spaces_exec(struct spaces *spaces, uint32_t pid, uint64_t time)
{
    struct process *process = process_of(spaces, pid);
    start_afresh(process, time);
    look_up_root(process, pid);
}

void spaces_exit(struct spaces *spaces, uint32_t pid, uint64_t time)
{
    struct process *process = map_get(&spaces->processes, KEY(pid));
    if (process)
        process->exited = time;
}

void spaces_lose_track(struct spaces *spaces, uint64_t time)
{
    spaces->lost_track = time;
    SCOPED(vec) struct numbers pids = {0};
    MAP_EACH(entry, &spaces->processes) {
        end_regions(entry->value, time);
        VEC_PUSH(&pids, *(const uint32_t *)map_key(entry));
    }
    VEC_EACH(pid, &pids)
        spaces_read(spaces, (uint32_t)*pid, clock_now());
}

static const struct region *search(const struct process *process, uint64_t time, uint64_t address)
{
    for (size_t i = process->regions.count; i--;) {
        const struct region *region = &process->regions.items[i];
        if (address >= region->start && address < region->end &&
            (!time || (time >= region->since && time < region->until)))
            return region;
    }
    return NULL;
}

const struct region *spaces_find(struct spaces *spaces, uint32_t pid, uint64_t time,
                                 uint64_t address)
{
    if (!pid)
        return NULL;
    const struct process *process = process_of(spaces, pid);
    const struct region *region = search(process, time, address);
    if (region || process->exited || clock_now() - process->last_read < REREAD_PERIOD)
        return region;
    /* No event tells of mremap, or of a process that began while events were being lost. What
     * /proc shows may be newer than this hit, and serves those to come. */
    spaces_read(spaces, pid, process->regions.count || spaces->lost_track ? clock_now() : 0);
    return search(process, time, address);
}

struct object *spaces_find_data(struct spaces *spaces, uint32_t pid, uint64_t time,
                                uint64_t address, uint64_t *link_address)
{
    const struct process *process = map_get(&spaces->processes, KEY(pid));
    for (size_t i = process ? process->regions.count : 0; i--;) {
        const struct region *region = &process->regions.items[i];
        uint64_t bias;
        if (region->kind != REGION_FILE ||
            (time && (time < region->since || time >= region->until)) ||
            !segments_bias(&region->object->segments, region->start, region->offset, &bias))
            continue;
        *link_address = address - bias;
        VEC_EACH(segment, &region->object->segments)
            if (*link_address - segment->address < segment->memory_size)
                return region->object;
    }
    return NULL;
}

struct object *spaces_generated_code(const struct spaces *spaces, uint32_t pid)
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
            end_regions(process, clock_now());
        } else if (proc_is_running(pid)) {
            VEC_PUSH(sweep->escaped, pid);
        }
    }
    size_t kept = 0;
    VEC_EACH(region, &process->regions) {
        if (region->until >= sweep->horizon)
            process->regions.items[kept++] = *region;
        else
            object_release(region->object);
    }
    process->regions.count = kept;
    if (!kept)
        free_process(process);
    return !kept;
}

void spaces_sweep(struct spaces *spaces, uint64_t horizon, struct numbers *escaped)
{
    map_sweep(&spaces->processes, sweep_process, &(struct sweep){horizon, escaped});
}

size_t spaces_count(const struct spaces *spaces)
{
    return spaces->processes.count;
}
