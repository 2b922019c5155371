/* What a uprobe's trap costs on this machine. The kernel emulates some displaced instructions and
 * steps over the rest, which takes a second trap, and in a virtual machine many times as long.
 */
#pragma once

#include "capture/attach/group.h"

enum trap_kind {
    TRAP_EMULATED,
    TRAP_STEPPED,
    TRAP_KINDS
};

/* The dearer kind among a probe's user sites. */
enum trap_kind trap_kind_of(const struct sites *sites, uint32_t probe);
/* In nanoseconds, or 0 if it cannot be measured. Probes a function of the tracer's own, as one more
 * site, whose probe has that number. Detaching is slow, so it is left in `group` for later. */
double measure_trap_cost(enum trap_kind kind, struct site_table *table, uint32_t probe,
                         struct group *group);
