#include "base/file_identity.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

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

uint64_t file_tail_hash(int fd, uint64_t end, size_t length)
{
    uint64_t hash = 0;
    for (uint64_t at = end > length ? end - length : 0; at < end;) {
        uint64_t words[512] = {0};
        size_t wanted = end - at < sizeof(words) ? end - at : sizeof(words);
        ssize_t got = pread(fd, words, wanted, (off_t)at);
        if (got <= 0)
            return ~hash;
        for (size_t i = 0; i * sizeof(*words) < (size_t)got; i++) {
            hash = (hash + words[i] + 1) * UINT64_C(0x9e3779b97f4a7c15);
            hash ^= hash >> 32;
        }
        at += (uint64_t)got;
    }
    return hash;
}
