#include "process/output_consumers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/parse.h"

#define PTY_SLAVE_MAJOR 136
#define PTY_MASTER makedev(5, 2)

enum channel_kind {
    CHANNEL_NONE,
    CHANNEL_PIPE,
    CHANNEL_SOCKET,
    CHANNEL_TERMINAL,
};

/* What is written somewhere, named by the end from which it is read. */
struct channel {
    enum channel_kind kind;
    uint64_t device, number;
};

struct reader {
    struct channel channel;
    uint64_t pid;
};

struct readers {
    VEC_FIELDS(struct reader);
};

struct channels {
    VEC_FIELDS(struct channel);
};

/* The inode of the other end of a Unix socket, or 0. */
static uint64_t socket_peer(uint64_t inode)
{
    struct {
        struct nlmsghdr head;
        struct unix_diag_req body;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
                 {.sdiag_family = AF_UNIX,
                  .udiag_ino = (uint32_t)inode,
                  .udiag_show = UDIAG_SHOW_PEER,
                  .udiag_cookie = {~0U, ~0U}}};
    struct {
        struct nlmsghdr head;
        struct unix_diag_msg body;
        struct rtattr attribute;
        uint32_t peer;
    } reply = {0};
    SCOPED(fd) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
        recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) < (ssize_t)sizeof(reply))
        return 0;
    bool has_peer =
        reply.head.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.attribute.rta_type == UNIX_DIAG_PEER;
    return has_peer ? reply.peer : 0;
}

/* Asks nothing of a remote file system, whose server may be gone. */
static bool describe(const char *link, struct statx *status)
{
    return !statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, status);
}

static uint64_t device_of(const struct statx *status)
{
    return makedev(status->stx_dev_major, status->stx_dev_minor);
}

static struct channel written_by(uint64_t pid, const char *fd)
{
    SCOPED(heap) char *link = xformat("/proc/%" PRIu64 "/fd/%s", pid, fd);
    struct statx status;
    if (!describe(link, &status))
        return (struct channel){0};
    if (S_ISFIFO(status.stx_mode))
        return (struct channel){CHANNEL_PIPE, device_of(&status), status.stx_ino};
    if (S_ISSOCK(status.stx_mode))
        return (struct channel){CHANNEL_SOCKET, device_of(&status), socket_peer(status.stx_ino)};
    if (S_ISCHR(status.stx_mode) && status.stx_rdev_major == PTY_SLAVE_MAJOR)
        return (struct channel){CHANNEL_TERMINAL, device_of(&status), status.stx_rdev_minor};
    return (struct channel){0};
}

/* Each container numbers its terminals from zero, so the file system is part of the name. */
static struct channel terminal_of_master(uint64_t pid, const char *fd, const char *link,
                                         struct statx *status)
{
    static const char field[] = "tty-index:";
    SCOPED(heap) char *info = file_contents("/proc/%" PRIu64 "/fdinfo/%s", pid, fd);
    SCOPED(heap) char *path = file_link("%s", link);
    SCOPED(heap) char *terminals = xformat("/proc/%" PRIu64 "/root/dev/pts", pid);
    const char *index = info ? strstr(info, field) : NULL;
    if (!index || !path || (!strcmp(path, "/dev/ptmx") && !describe(terminals, status)))
        return (struct channel){0};
    return (struct channel){CHANNEL_TERMINAL, device_of(status),
                            strtoull(index + strlen(field), NULL, 10)};
}

static struct channel read_by(uint64_t pid, const char *fd)
{
    SCOPED(heap) char *link = xformat("/proc/%" PRIu64 "/fd/%s", pid, fd);
    struct statx status;
    struct stat access; /* the link's own mode tells how the file was opened */
    if (!describe(link, &status))
        return (struct channel){0};
    if (S_ISFIFO(status.stx_mode) && !lstat(link, &access) && (access.st_mode & S_IRUSR))
        return (struct channel){CHANNEL_PIPE, device_of(&status), status.stx_ino};
    if (S_ISSOCK(status.stx_mode))
        return (struct channel){CHANNEL_SOCKET, device_of(&status), status.stx_ino};
    if (S_ISCHR(status.stx_mode) &&
        makedev(status.stx_rdev_major, status.stx_rdev_minor) == PTY_MASTER)
        return terminal_of_master(pid, fd, link, &status);
    return (struct channel){0};
}

static void list_descriptors(uint64_t pid, struct strings *fds)
{
    SCOPED(heap) char *directory = xformat("/proc/%" PRIu64 "/fd", pid);
    file_list(OWN_ROOT, directory, fds);
}

static void find_all_readers(struct readers *readers)
{
    SCOPED(strings) struct strings names = {0};
    file_list(OWN_ROOT, "/proc", &names);
    VEC_EACH(name, &names) {
        uint64_t pid;
        if (!parse_number(*name, &pid) || pid == (uint64_t)getpid())
            continue;
        SCOPED(strings) struct strings fds = {0};
        list_descriptors(pid, &fds);
        VEC_EACH(fd, &fds) {
            struct channel channel = read_by(pid, *fd);
            if (channel.kind)
                VEC_PUSH(readers, (struct reader){channel, pid});
        }
    }
}

static bool same_channel(const struct channel *a, const struct channel *b)
{
    return a->kind == b->kind && a->device == b->device && a->number == b->number;
}

static void add_channel(struct channels *channels, struct channel channel)
{
    VEC_EACH(known, channels)
        if (same_channel(known, &channel))
            return;
    if (channel.kind)
        VEC_PUSH(channels, channel);
}

/* A terminal multiplexer draws on its clients' terminals, which are not its standard streams. */
static void add_outputs(uint64_t pid, bool owns_terminal, struct channels *channels)
{
    add_channel(channels, written_by(pid, "1"));
    add_channel(channels, written_by(pid, "2"));
    SCOPED(strings) struct strings fds = {0};
    if (owns_terminal)
        list_descriptors(pid, &fds);
    VEC_EACH(fd, &fds) {
        struct channel channel = written_by(pid, *fd);
        if (channel.kind == CHANNEL_TERMINAL)
            add_channel(channels, channel);
    }
}

void output_consumers(struct numbers *pids)
{
    SCOPED(vec) struct channels channels = {0};
    SCOPED(vec) struct readers readers = {0};
    SCOPED(vec) struct numbers found = {0};
    add_outputs((uint64_t)getpid(), false, &channels);
    if (channels.count)
        find_all_readers(&readers);
    for (size_t i = 0; i < channels.count; i++) {
        VEC_EACH(reader, &readers) {
            if (!same_channel(&reader->channel, &channels.items[i]))
                continue;
            VEC_PUSH(&found, reader->pid);
            add_outputs(reader->pid, reader->channel.kind == CHANNEL_TERMINAL, &channels);
        }
    }
    numbers_sort_unique(&found);
    VEC_EACH(pid, &found)
        VEC_PUSH(pids, *pid);
}
