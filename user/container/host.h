/* Where the host's files are when stacktap itself runs in a container. */
#pragma once

#include <stddef.h>

struct host_roots {
    int fds[3]; /* roots for base/file.h; never closed */
    size_t count;
};

/* The distinct ones of stacktap's own root, that of process 1, and /host. If STACKTAP_HOST_ROOT
 * names a directory, that one alone. */
const struct host_roots *host_roots(void);
