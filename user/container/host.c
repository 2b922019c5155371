#include "container/host.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/alloc.h"

static struct host_roots roots;

/* Two mount namespaces may show one directory with different mounts below it. */
static bool same_root(int a, int b)
{
    struct statx first, second;
    return !statx(a, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &first) &&
           !statx(b, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &second) &&
           first.stx_ino == second.stx_ino && first.stx_mnt_id == second.stx_mnt_id;
}

static void add_root(const char *path)
{
    SCOPED(fd) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    for (size_t i = 0; i < roots.count; i++)
        if (same_root(roots.fds[i], fd))
            return;
    roots.fds[roots.count++] = take_fd(&fd);
}

static void find_roots(void)
{
    const char *given = getenv("STACKTAP_HOST_ROOT");
    if (given)
        add_root(given);
    if (roots.count)
        return;
    add_root("/");
    add_root("/proc/1/root");
    add_root("/host");
}

const struct host_roots *host_roots(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_roots);
    return &roots;
}
