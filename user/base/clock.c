#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What this process's time namespace adds to CLOCK_MONOTONIC. */
static int64_t namespace_offset;

/* A process's timens_offsets describes the namespace of its children, which need not be its own.
 * Returns false if that is not the namespace of this process. */
static bool read_offset(pid_t pid)
{
    char path[64], line[128];
    struct stat ours, theirs;
    snprintf(path, sizeof(path), "/proc/%d/ns/time_for_children", pid);
    if (stat("/proc/self/ns/time", &ours) || stat(path, &theirs) || ours.st_ino != theirs.st_ino)
        return false;
    snprintf(path, sizeof(path), "/proc/%d/timens_offsets", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    /* The first line is "monotonic SECONDS NANOSECONDS". */
    if (fgets(line, sizeof(line), file)) {
        char *rest = line + strcspn(line, " ");
        namespace_offset = strtoll(rest, &rest, 10) * (int64_t)SECOND;
        namespace_offset += strtoll(rest, NULL, 10);
    }
    fclose(file);
    return true;
}

__attribute__((constructor)) static void find_namespace_offset(void)
{
    if (!read_offset(getpid()))
        read_offset(getppid());
}

uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC) - (uint64_t)namespace_offset;
}

struct timespec clock_deadline(uint64_t time)
{
    bool before_zero = namespace_offset < 0 && time < (uint64_t)-namespace_offset;
    return clock_timespec(before_zero ? 0 : time + (uint64_t)namespace_offset);
}
