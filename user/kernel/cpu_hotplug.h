/* Hears from the kernel when CPUs come online. A perf event that is bound to a CPU cannot be opened
 * while that is offline, and does not work again after it has been.
 */
#pragma once

#include "base/vec.h"

/* A socket that becomes readable on any uevent, or -1 with errno set. */
int cpu_hotplug_open(void);
/* Appends the CPUs that have come online since the last call; all, if uevents were lost. Never
 * waits. */
void cpu_hotplug_read(int socket, struct numbers *cpus);
