#include "record/digest.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"

/* Hits queue up while `record` reads the file. */
#define MAX_DIGESTED_SIZE (512 << 20)
#define BLOCK_SIZE 65536

DEFINE_GUARD(hasher, XXH3_state_t *, XXH3_freeState)

static uint64_t size_of(int fd)
{
    struct stat status;
    return fd < 0 || fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
}

struct digest digest_of(int fd)
{
    uint64_t size = size_of(fd);
    SCOPED(hasher) XXH3_state_t *hasher = XXH3_createState();
    if (!size || size > MAX_DIGESTED_SIZE || !hasher)
        return (struct digest){0};
    XXH3_64bits_reset(hasher);
    SCOPED(heap) void *block = xrealloc(NULL, BLOCK_SIZE, 1);
    for (uint64_t at = 0; at < size;) {
        ssize_t length = pread(fd, block, BLOCK_SIZE, (off_t)at);
        if (length <= 0)
            return (struct digest){0};
        XXH3_64bits_update(hasher, block, (size_t)length);
        at += (uint64_t)length;
    }
    return (struct digest){size, XXH3_64bits_digest(hasher)};
}

int digest_open(const char *path, struct digest wanted)
{
    SCOPED(fd) int fd = wanted.size ? file_open(OWN_ROOT, path) : -1;
    if (fd < 0 || size_of(fd) != wanted.size)
        return -1;
    struct digest found = digest_of(fd);
    return found.size == wanted.size && found.hash == wanted.hash ? take_fd(&fd) : -1;
}
