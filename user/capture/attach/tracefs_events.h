/* Probe events that are defined in tracefs. They outlive a tracer that is killed, so each is named
 * for its owner, and a later run removes those of the dead.
 */
#pragma once

#include "base/error.h"

struct definition {
    const char *file; /* "uprobe_events" or "kprobe_events"; NULL until it has a probe */
    char name[64];    /* "group/event" */
};

/* Adds a probe to the event. `kind` is "p", "r" or "rMAXACTIVE". Returns 0 or an errno value. */
int definition_add(struct definition *definition, const char *file, const char *kind,
                   const char *place);
/* The number that perf_event_open takes, or 0. */
unsigned long definition_id(const struct definition *definition);
/* How often a kernel probe of the event could not fire. */
unsigned long definition_misses(const struct definition *definition);
/* Once no perf event uses it. Leaves it empty. */
void definition_remove(struct definition *definition);
void definitions_sweep(void);
