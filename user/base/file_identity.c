#include "base/file_identity.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/clock.h"

struct file_identity file_identity_of(int fd)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status))
        return (struct file_identity){0};
    return (struct file_identity){.device = status.st_dev,
                                  .inode = status.st_ino,
                                  .size = (uint64_t)status.st_size,
                                  .modified = clock_nanoseconds(status.st_mtim),
                                  .changed = clock_nanoseconds(status.st_ctim),
                                  .on_overlay = !fstatfs(fd, &system) &&
                                                system.f_type == OVERLAYFS_SUPER_MAGIC};
}

struct file_identity file_identity_at(const char *path)
{
    SCOPED(fd) int fd = open(path, O_PATH | O_CLOEXEC);
    return file_identity_of(fd);
}

bool file_is_same(struct file_identity a, struct file_identity b)
{
    if (!a.inode || a.inode != b.inode)
        return false;
    return a.device == b.device ||
           (a.on_overlay && b.on_overlay && a.size == b.size && a.changed == b.changed);
}

bool file_is_unchanged(struct file_identity before, struct file_identity now)
{
    return file_is_same(before, now) && before.size == now.size && before.modified == now.modified;
}
