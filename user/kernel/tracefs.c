#include "kernel/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"

static int directory = -1, failure;

static void find(void)
{
    static const char *const paths[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        SCOPED(fd) int fd = open(paths[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct statfs status;
        if (fd >= 0 && !fstatfs(fd, &status) && status.f_type == TRACEFS_MAGIC &&
            !(status.f_flags & MS_RDONLY)) {
            directory = take_fd(&fd);
            return;
        }
    }
    SCOPED(fd) int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context >= 0 && !syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        directory = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
    failure = errno;
}

int tracefs_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find);
    errno = failure;
    return directory;
}
