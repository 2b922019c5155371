#include "process/files.h"

#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"

#define IDLE_TIME (10 * SECOND)
#define DELETED " (deleted)"

struct files {
    struct files_hooks hooks;
    struct map by_key, by_id;
    struct map by_report; /* device, inode, generation and path; emptied by each sweep */
    struct file *vdso;
    uint32_t last_id;
};

struct files *files_new(struct files_hooks hooks)
{
    struct files *files = NEW(struct files);
    files->hooks = hooks;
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
    map_guard(&files->by_id);
    map_guard(&files->by_report);
    free(files);
}

static struct file *add(struct files *files, struct object *object, const struct identity *identity)
{
    struct file *file = NEW(struct file);
    *file = (struct file){.object = object_hold(object),
                          .identity = *identity,
                          .last_used = clock_now(),
                          .when_opened = file_identity_of(object->fd)};
    map_entry(&files->by_key, KEY(identity->key))->value = file;
    if (files->last_id < MAX_OBJECT_ID) {
        file->id = ++files->last_id;
        map_entry(&files->by_id, KEY(file->id))->value = file;
    }
    return file;
}

struct file *files_adopt(struct files *files, struct object *object)
{
    struct identity identity;
    files->hooks.identify(files->hooks.context, object->fd, &identity);
    return map_get(&files->by_key, KEY(identity.key)) ?: add(files, object, &identity);
}

char *mapped_file_path(const struct mapped_file *mapped)
{
    size_t length = strlen(mapped->path);
    return xstrndup(mapped->path,
                    length - (ends_with(mapped->path, DELETED) ? strlen(DELETED) : 0));
}

static int open_through_process(const struct mapped_file *mapped)
{
    SCOPED(heap)
    char *link = xformat("/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, mapped->pid,
                         mapped->start, mapped->end);
    return file_open(OWN_ROOT, link);
}

int mapped_file_open(const struct mapped_file *mapped, int root)
{
    int fd = open_through_process(mapped);
    return fd >= 0 || ends_with(mapped->path, DELETED) ? fd : file_open(root, mapped->path);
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

struct file *files_open_mapped(struct files *files, const struct mapped_file *mapped, int root)
{
    SCOPED(text) struct text key = {0};
    text_append(&key, (uint64_t[]){mapped->device, mapped->inode, mapped->generation},
                3 * sizeof(uint64_t));
    text_add(&key, mapped->path);
    struct file *file = map_get(&files->by_report, key.data, key.length);
    if (!file || !file_is_unchanged(file->when_opened, file_identity_of(file->object->fd))) {
        file = accept_file(files, open_through_process(mapped), mapped, root)
                   ?: accept_file(files, file_open(root, mapped->path), mapped, root);
        if (!file)
            return NULL;
        map_entry(&files->by_report, key.data, key.length)->value = file;
    }
    file->last_used = clock_now();
    return file;
}

/* Every process of the tracer's own architecture has the same one as the tracer. */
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

static bool drop_if_idle(struct map_entry *entry, void *context)
{
    const struct sweep *sweep = context;
    struct file *file = entry->value;
    if (file->object->references > 1 || file == sweep->files->vdso)
        file->last_used = sweep->now;
    if (file->last_used + IDLE_TIME > sweep->now)
        return false;
    sweep->files->hooks.forget(sweep->files->hooks.context, file);
    map_remove(&sweep->files->by_id, KEY(file->id));
    free_file(file);
    return true;
}

void files_sweep(struct files *files, uint64_t now)
{
    map_clear(&files->by_report, NULL);
    map_sweep(&files->by_key, drop_if_idle, &(struct sweep){files, now});
}

size_t files_count(const struct files *files)
{
    return files->by_key.count;
}
