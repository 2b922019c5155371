/* The programs on the scheduler's fork and exec tracepoints, by which BPF keeps up with the
 * selection. */
#pragma once

#include "capture/load/programs.h"

/* A zeroed one has nothing attached. */
struct task_hooks {
    VEC(int) links;
};

/* Attaches those of the two that were loaded. */
MUST_CHECK struct error *task_hooks_attach(const struct programs *programs,
                                           struct task_hooks *hooks);
void task_hooks_guard(struct task_hooks *hooks);
