/* The thread that looks for what has gone without an event: it walks BPF's maps for dead processes
 * and calls that never returned, and reads /proc for the tracker. The drain gives it work, and
 * never waits.
 */
#pragma once

#include "base/worker.h"
#include "capture/collect/setup.h"

struct sweeper {
    const struct collect_setup *setup;
    struct worker *worker; /* the owner frees it */
    atomic_bool calls_queued;
    unsigned ticks;
};

MUST_CHECK struct error *sweeper_start(const struct collect_setup *setup, struct sweeper *sweeper);
/* Starts the sweeps that are due. Call it about once a second. */
void sweeper_tick(struct sweeper *sweeper);
/* Sweeps the pending calls, unless that is about to happen anyway. */
void sweeper_sweep_calls(struct sweeper *sweeper);
