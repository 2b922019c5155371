#include "kernel/cpu_hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/parse.h"
#include "base/text.h"
#include "kernel/perf.h"

#define KERNEL_UEVENTS 1 /* the multicast group */
#define ONLINE "online@/devices/system/cpu/cpu"

int cpu_hotplug_open(void)
{
    SCOPED(fd)
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)))
        return -1;
    return take_fd(&fd);
}

void cpu_hotplug_read(int socket, struct numbers *cpus)
{
    for (;;) {
        /* A uevent starts with "ACTION@PATH" and a terminator. The rest is cut off. */
        char head[64] = {0};
        uint64_t cpu;
        if (recv(socket, head, sizeof(head) - 1, 0) >= 0) {
            if (starts_with(head, ONLINE) && parse_number(head + strlen(ONLINE), &cpu) &&
                cpu < (uint64_t)cpu_limit())
                VEC_PUSH(cpus, cpu);
        } else if (errno == ENOBUFS) {
            for (int each = 0; each < cpu_limit(); each++)
                VEC_PUSH(cpus, (uint64_t)each);
        } else {
            break;
        }
    }
    numbers_sort_unique(cpus);
}
