#include "capture/collect/sweeper.h"

#include "capture/load/pending_calls.h"
#include "capture/load/selection.h"

#define TICKS_BETWEEN_CALL_SWEEPS 10

struct error *sweeper_start(const struct collect_setup *setup, struct sweeper *sweeper)
{
    sweeper->setup = setup;
    return worker_start(THREAD_SWEEPER, sweeper, &sweeper->worker);
}

static void sweep_calls(void *context, void *data)
{
    (void)data;
    struct sweeper *sweeper = context;
    sweeper->calls_queued = false;
    sweeper->setup->statistics->missed += pending_calls_sweep(sweeper->setup->programs);
}

void sweeper_sweep_calls(struct sweeper *sweeper)
{
    if (!atomic_exchange(&sweeper->calls_queued, true))
        worker_submit(sweeper->worker, sweep_calls, NULL, NULL, 0);
}

static void sweep_selection(void *context, void *data)
{
    (void)data;
    selection_sweep(((struct sweeper *)context)->setup->programs);
}

void sweeper_tick(struct sweeper *sweeper)
{
    const struct programs *programs = sweeper->setup->programs;
    if (programs->config.settings.follow_forks && !worker_backlog(sweeper->worker))
        worker_submit(sweeper->worker, sweep_selection, NULL, NULL, 0);
    uint64_t pending = CONTROL_GET(&programs->memory, pending_calls);
    if (pending > PENDING_CALLS_HIGH(programs->config.settings.call_capacity) ||
        (pending && ++sweeper->ticks % TICKS_BETWEEN_CALL_SWEEPS == 0))
        sweeper_sweep_calls(sweeper);
}
