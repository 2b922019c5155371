#include "object/object.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_identity.h"
#include "base/notice.h"

#define HEAD_SIZE 4096
#define TAIL_SIZE_WITHOUT_BUILD_ID (256 << 10)

struct object *object_new(enum object_kind kind, const char *path)
{
    static atomic_ullong serials;
    struct object *object = NEW(struct object);
    object->references = 1;
    object->kind = kind;
    object->serial = ++serials;
    object->path = xstrdup(path);
    object->map_fd = object->fd = -1;
    object->map_end = UINT64_MAX;
    object->root = OWN_ROOT;
    return object;
}

void object_set_root(struct object *object, int root)
{
    object->root = root == OWN_ROOT ? OWN_ROOT : fcntl(root, F_DUPFD_CLOEXEC, 0);
    /* Without a descriptor to spare, look nowhere rather than on the host. */
    if (root != OWN_ROOT && object->root < 0)
        object->root = OWN_ROOT - 1;
}

/* The start of a file has its build-id and program headers, and the end its section headers. Where
 * no build-id vouches for the rest, more of the end is taken, which is where the symbols are. */
static uint64_t fingerprint_of(const struct object *object, uint64_t size)
{
    size_t tail = *object->build_id.hex ? HEAD_SIZE : TAIL_SIZE_WITHOUT_BUILD_ID;
    return size + file_tail_hash(object->fd, size < HEAD_SIZE ? size : HEAD_SIZE, HEAD_SIZE) * 3 +
           file_tail_hash(object->fd, size, tail);
}

bool object_is_overwritten(const struct object *object)
{
    struct stat status;
    if (object->overwritten || !object->checked_at || fstat(object->fd, &status) ||
        clock_nanoseconds(status.st_ctim) == object->checked_at)
        return object->overwritten;
    struct object *shared = (struct object *)object;
    if (fingerprint_of(object, (uint64_t)status.st_size) == object->fingerprint)
        shared->checked_at = clock_nanoseconds(status.st_ctim);
    else if (!atomic_exchange(&shared->overwritten, true))
        notice_once(
            NOTICE_WARNING,
            "%s was overwritten in place; frames in its earlier contents may have no names\n"
            "to keep them, replace the file with mv or install rather than cp",
            object->path);
    return object->overwritten;
}

static struct object *from_elf(struct elf_file *file, int root)
{
    struct object *object = object_new(OBJECT_FILE, file->path);
    object->fd = take_fd(&file->fd);
    object->build_id = file->build_id;
    struct file_identity identity = file_identity_of(object->fd);
    object->checked_at = identity.changed;
    object->fingerprint = fingerprint_of(object, identity.size);
    VEC_EACH(segment, &file->segments)
        VEC_PUSH(&object->segments, *segment);
    object_set_root(object, root);
    return object;
}

struct error *object_from_fd(int fd, int root, const char *path, struct object **object)
{
    SCOPED(elf_file) struct elf_file *file = NULL;
    TRY(elf_file_open(fd, path, &file));
    *object = from_elf(file, root);
    return NULL;
}

struct error *object_open(int root, const char *path, struct object **object)
{
    SCOPED(elf_file) struct elf_file *file = NULL;
    TRY(elf_file_open_path(root, path, &file));
    char *real = root == OWN_ROOT ? realpath(path, NULL) : NULL;
    if (real) {
        free(file->path);
        file->path = real;
    }
    *object = from_elf(file, root);
    return NULL;
}

struct object *object_hold(struct object *object)
{
    if (object)
        object->references++;
    return object;
}

void object_release(struct object *object)
{
    if (!object || --object->references)
        return;
    for (size_t i = EXTENSIONS; i--;)
        if (object->extensions[i].data)
            object->extensions[i].destroy(object->extensions[i].data);
    object_release(object->parent);
    object_release(object->inherited);
    if (object->map_fd >= 0)
        close(object->map_fd);
    fd_guard(&object->fd);
    fd_guard(&object->root);
    VEC_FREE(&object->segments);
    free(object->path);
    free(object->release);
    free(object->section);
    free(object->map_path);
    free(object);
}

void objects_guard(struct objects *objects)
{
    VEC_EACH(object, objects)
        object_release(*object);
    VEC_FREE(objects);
}

void object_extend(struct object *object, enum object_extension which, void *data,
                   void (*destroy)(void *data))
{
    object->extensions[which].data = data;
    object->extensions[which].destroy = destroy;
}

struct elf_file *object_open_elf(const struct object *object)
{
    SCOPED(elf_file) struct elf_file *file = NULL;
    if (object_is_overwritten(object))
        return NULL;
    if (object->fd >= 0)
        error_free(elf_file_open(object->fd, object->path, &file));
    else if (object->recorded && object->kind == OBJECT_FILE && *object->build_id.hex)
        error_free(elf_file_open_path(OWN_ROOT, object->path, &file));
    /* Another build may have been written over the file since. */
    return file && !strcmp(file->build_id.hex, object->build_id.hex) ? TAKE(file) : NULL;
}
