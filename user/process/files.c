#include "process/files.h"

#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/id_pool.h"
#include "base/map.h"
#include "base/thread.h"

#define IDLE_TIME (10 * SECOND)
#define LONGEST_REPORT_PERIOD (60 * SECOND)

struct files {
    struct files_hooks hooks;
    struct map by_key, by_id;
    struct map by_report; /* device, inode, generation and path; emptied by each sweep */
    struct file *vdso;
    VEC(struct file *) withdrawn; /* these are still in `by_id` */
    struct id_pool ids;           /* each is an id minus one */
};

struct files *files_new(struct files_hooks hooks, uint32_t id_count)
{
    struct files *files = NEW(struct files);
    files->hooks = hooks;
    files->ids = id_pool_of(id_count);
    return files;
}

static void free_file(void *data)
{
    struct file *file = data;
    object_release(file->object);
    free(file);
}

void files_free(struct files *files)
{
    if (!files)
        return;
    map_clear(&files->by_key, free_file);
    VEC_EACH(file, &files->withdrawn)
        free_file(*file);
    VEC_FREE(&files->withdrawn);
    id_pool_guard(&files->ids);
    map_guard(&files->by_id);
    map_guard(&files->by_report);
    free(files);
}

static void assign_id(struct files *files, struct file *file)
{
    uint32_t id;
    if (file->id || !id_pool_take(&files->ids, 1, &id))
        return;
    file->id = ++id;
    map_entry(&files->by_id, KEY(id))->value = file;
}

static void find_twins(struct files *files, struct file *file)
{
    const struct identity *ours = &file->identity;
    MAP_EACH(entry, &files->by_key) {
        struct file *other = entry->value;
        const struct identity *theirs = &other->identity;
        if (theirs->inode_number == ours->inode_number && theirs->generation == ours->generation &&
            theirs->key.inode != ours->key.inode &&
            !strcmp(path_base(other->object->path), path_base(file->object->path)))
            other->has_twin = file->has_twin = true;
    }
}

static struct file *add(struct files *files, struct object *object, const struct identity *identity)
{
    ASSERT_THREAD(THREAD_DRAIN);
    struct file *file = NEW(struct file);
    *file = (struct file){.object = object_hold(object),
                          .identity = *identity,
                          .last_used = clock_now(),
                          .when_opened = file_identity_of(object->fd)};
    find_twins(files, file);
    map_entry(&files->by_key, KEY(identity->key))->value = file;
    assign_id(files, file);
    return file;
}

struct file *files_adopt(struct files *files, struct object *object)
{
    struct identity identity;
    files->hooks.identify(files->hooks.context, object->fd, &identity);
    return map_get(&files->by_key, KEY(identity.key)) ?: add(files, object, &identity);
}

/* Device numbers say nothing: overlayfs and btrfs report one to stat and another elsewhere. Nor is
 * it fixed whether an overlay's inode or the one below it is reported, so either will do. */
static bool is_the_mapped_file(int fd, const struct identity *identity,
                               const struct mapped_file *mapped)
{
    struct stat status;
    if (fstat(fd, &status))
        return false;
    if (identity->inode_number == mapped->inode) {
        if (mapped->generation && identity->generation &&
            (uint32_t)mapped->generation != identity->generation)
            return false;
    } else if ((uint32_t)status.st_ino != (uint32_t)mapped->inode) {
        return false;
    }
    uint64_t modified = clock_nanoseconds(status.st_mtim) - clock_unix_offset();
    bool rewritten = mapped->time && modified > mapped->time && modified <= clock_now();
    return !rewritten || !status.st_nlink;
}

static struct file *accept_file(struct files *files, int opened, const struct mapped_file *mapped,
                                int root)
{
    SCOPED(fd) int fd = opened;
    struct identity identity;
    if (fd < 0)
        return NULL;
    files->hooks.identify(files->hooks.context, fd, &identity);
    if (!is_the_mapped_file(fd, &identity, mapped))
        return NULL;
    struct file *file = map_get(&files->by_key, KEY(identity.key));
    if (file)
        return file;
    SCOPED(heap) char *path = mapped_file_path(mapped);
    SCOPED(object) struct object *object = NULL;
    return succeeded(object_from_fd(fd, root, path, &object)) ? add(files, object, &identity)
                                                              : NULL;
}

/* Like accept_file, but quick if `opened` is the file that the same report led to before. */
static struct file *recognise(struct files *files, struct file *known, int opened,
                              const struct mapped_file *mapped, int root)
{
    struct file_identity identity = file_identity_of(opened);
    if (!known || memcmp(&identity, &known->when_opened, sizeof(identity)) != 0)
        return accept_file(files, opened, mapped, root);
    fd_guard(&opened);
    return known;
}

/* btrfs reports one device for all its subvolumes, and stat gives each its own. An overlay may
 * report the device and inode of any layer. */
static bool report_is_unique(const struct file *file, const struct mapped_file *mapped)
{
    return file->when_opened.device == mapped->device && !file->when_opened.on_overlay &&
           !file->has_twin;
}

static struct file *look_for(struct files *files, struct file *known,
                             const struct mapped_file *mapped, struct process_root root,
                             bool *presumed)
{
    struct file *file = recognise(files, known, mapped_file_open_in_proc(mapped), mapped, root.fd);
    if (file)
        return file;
    *presumed = true;
    file = recognise(files, known, file_open(root.fd, mapped->path), mapped, root.fd);
    if (file)
        return file->has_twin && !root.confirmed ? NULL : file;
    return known && !known->has_twin ? known : NULL;
}

struct file *files_open_mapped(struct files *files, const struct mapped_file *mapped,
                               struct process_root root, bool *presumed)
{
    SCOPED(text) struct text key = {0};
    text_append(&key, (uint64_t[]){mapped->device, mapped->inode, mapped->generation},
                3 * sizeof(uint64_t));
    text_add(&key, mapped->path);
    struct file *file = map_get(&files->by_report, key.data, key.length);
    if (file && !file_is_unchanged(file->when_opened, file_identity_of(file->object->fd)))
        file = NULL;
    *presumed = false;
    if (!file || !report_is_unique(file, mapped)) {
        if (!(file = look_for(files, file, mapped, root, presumed)))
            return NULL;
        *presumed &= !report_is_unique(file, mapped);
        map_entry(&files->by_report, key.data, key.length)->value = file;
    }
    file->last_used = file->last_mapped = clock_now();
    file->next_unmapped_report = 0;
    return file;
}

/* Every process of the tracer's own architecture has the same vDSO as the tracer. */
struct file *files_vdso(struct files *files)
{
    const Elf64_Ehdr *header =
        (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    if (files->vdso || !header)
        return files->vdso;
    SCOPED(fd)
    int fd =
        file_from_memory(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
    SCOPED(object) struct object *object = NULL;
    if (fd >= 0 && succeeded(object_from_fd(fd, OWN_ROOT, "[vdso]", &object)))
        files->vdso = add(files, object, &(struct identity){.key.inode = VDSO_INODE});
    return files->vdso;
}

struct file *files_by_id(const struct files *files, uint32_t id)
{
    return map_get(&files->by_id, KEY(id));
}

struct sweep {
    struct files *files;
    uint64_t now;
};

static void report_if_unmapped(const struct sweep *sweep, struct file *file)
{
    if (file->mappings)
        file->last_mapped = sweep->now;
    if (file->mappings || !file->probed || sweep->now < file->next_unmapped_report)
        return;
    uint64_t unmapped_for = sweep->now - MIN(file->last_mapped, sweep->now);
    file->next_unmapped_report = sweep->now + MIN(unmapped_for, LONGEST_REPORT_PERIOD);
    sweep->files->hooks.unmapped(sweep->files->hooks.context, file);
}

static bool withdraw_if_idle(struct map_entry *entry, void *context)
{
    const struct sweep *sweep = context;
    struct files *files = sweep->files;
    struct file *file = entry->value;
    if (file->object->references > 1 || file == files->vdso) {
        file->last_used = sweep->now;
        report_if_unmapped(sweep, file);
    }
    if (file->last_used + IDLE_TIME > sweep->now) {
        assign_id(files, file);
        return false;
    }
    files->hooks.withdraw(files->hooks.context, file);
    VEC_PUSH(&files->withdrawn, file);
    return true;
}

/* Closes those of the first `count` withdrawn files that no last hit has taken hold of. */
static void close_withdrawn(struct files *files, size_t count, struct numbers *freed_ids)
{
    size_t kept = 0;
    for (size_t i = 0; i < files->withdrawn.count; i++) {
        struct file *file = files->withdrawn.items[i];
        uint32_t id = file->id;
        if (i >= count || file->object->references > 1) {
            files->withdrawn.items[kept++] = file;
            continue;
        }
        if (id) {
            map_remove(&files->by_id, KEY(id));
            id_pool_give_back(&files->ids, id - 1, 1);
            VEC_PUSH(freed_ids, id);
        }
        files->hooks.close(files->hooks.context, file);
        free(file);
    }
    files->withdrawn.count = kept;
}

void files_sweep(struct files *files, uint64_t now, struct numbers *freed_ids)
{
    ASSERT_THREAD(THREAD_DRAIN);
    size_t withdrawn_before = files->withdrawn.count;
    map_clear(&files->by_report, NULL);
    map_sweep(&files->by_key, withdraw_if_idle, &(struct sweep){files, now});
    close_withdrawn(files, withdrawn_before, freed_ids);
}

size_t files_count(const struct files *files)
{
    return files->by_key.count;
}
