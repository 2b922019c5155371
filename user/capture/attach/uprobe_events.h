/* Attaches a group of uprobes as a tracefs event, which lets the kernel decide for each process, at
 * each moment, whether it has the breakpoints. For the attach manager.
 *
 * The event is opened as two kinds of perf event. The *carrier* has the BPF program and keeps the
 * uprobes registered, but belongs to a thread that has ended, so it places no breakpoint. Each
 * *holder* belongs to a selected thread, is inherited, and has no program. The kernel keeps
 * breakpoints in an address space while a holder's thread uses it, and any other process sheds them
 * one by one as it hits them. So:
 *
 * - Threads may exit and exec. A uprobe_multi link follows the first thread alone.
 * - A child that is not selected takes one trap for each site, where a link would leave it
 * trapping.
 * - Closing the holders disarms the group, with no grace period to wait for.
 *
 * A holder cannot carry the program, since the kernel takes that away from all when the first child
 * exits. And an inherited event of the uprobe PMU makes fork fail.
 *
 * An inherited event remembers the task that it was made for. But to switch quickly between related
 * tasks the kernel swaps their events, and then one's exit takes the other's breakpoints away.
 * Since Linux 6.12 an event that samples its own count prevents the swap. Before that, a process is
 * given a holder that is not inherited whenever it is born, execs or loses its first thread.
 */
#pragma once

#include "capture/attach/group.h"

/* Defines the events on the first call, leaving out optional sites that the kernel refuses, and
 * opens the holders. `path` leads to the group's file. */
MUST_CHECK struct error *uprobe_events_attach(const struct attach_context *context,
                                              struct group *group, const char *path);
/* For an armed group that `needs_fresh_holders`: gives a process a holder of its own, in place of
 * any earlier one. Returns false if the process has ended. */
bool uprobe_events_hold(const struct attach_context *context, struct group *group, uint32_t pid);
