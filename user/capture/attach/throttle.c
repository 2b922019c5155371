#include "capture/attach/throttle.h"

#include <unistd.h>

#include "base/notice.h"
#include "base/worker.h"
#include "capture/attach/budget.h"
#include "capture/attach/workload.h"
#include "capture/load/selection.h"

/* What a trap is taken to cost, in nanoseconds. That of a uprobe is measured once it matters. */
#define USUAL_UPROBE_TRAP 3000.0
#define KERNEL_TRAP 500.0
#define INTERRUPT_TRAP 2000.0
#define FIRINGS_BEFORE_MEASURING 500

struct throttle {
    double share;
    const struct plan *plan;
    const struct programs *programs;
    struct attach_manager *manager;
    struct worker *worker;
    struct throttled_probe *shares;

    /* The worker's own: */
    double *fixed_traps; /* by probe; 0 for a user probe */
    struct budget *budget;
    struct workload workload;
    uint64_t last_review;
};

struct error *throttle_start(double share, const struct plan *plan, const struct programs *programs,
                             struct attach_manager *manager, struct throttle **result)
{
    struct throttle *throttle = *result = NEW(struct throttle);
    *throttle = (struct throttle){share,
                                  plan,
                                  programs,
                                  manager,
                                  .shares = xcalloc(plan->names.count, sizeof(*throttle->shares)),
                                  .fixed_traps = xcalloc(plan->names.count, sizeof(double))};
    VEC_EACH(site, &plan->sites) {
        enum site_kind kind = (*site)->kind;
        if (!site_is_uprobe(*site))
            throttle->fixed_traps[(*site)->probe] =
                kind == SITE_PROFILE || kind == SITE_WATCH ? INTERRUPT_TRAP : KERNEL_TRAP;
    }
    TRY(worker_start(THREAD_BUDGET, throttle, &throttle->worker));
    /* Its work is brief and cannot wait, least of all on a host with no CPU to spare. */
    worker_raise_priority(throttle->worker);
    return NULL;
}

static double cost_of_firing(struct throttle *throttle, uint32_t probe,
                             const struct probe_counters *counters)
{
    double trap = throttle->fixed_traps[probe];
    if (!trap && counters->fired > FIRINGS_BEFORE_MEASURING)
        trap = attach_manager_trap_cost(throttle->manager, probe);
    double program = counters->timed ? (double)counters->timed_ns / (double)counters->timed : 0;
    return (trap ?: USUAL_UPROBE_TRAP) + program;
}

static uint64_t work_done(struct throttle *throttle, uint64_t now)
{
    SCOPED(vec) struct numbers pids = {0};
    selection_take_busy(throttle->programs, &pids);
    VEC_EACH(pid, &pids)
        if (*pid != (uint64_t)getpid())
            workload_note(&throttle->workload, (uint32_t)*pid, now);
    /* Nothing can fire under a paused probe, so a quiet process may still be the busy one. */
    return workload_measure(&throttle->workload, now, budget_any_paused(throttle->budget));
}

static void review(void *context, void *data)
{
    (void)data;
    ASSERT_THREAD(THREAD_BUDGET);
    struct throttle *throttle = context;
    uint64_t now = clock_now();
    for (uint32_t probe = 0; probe < throttle->plan->names.count; probe++) {
        struct probe_counters counters = programs_counters(throttle->programs, probe);
        budget_charge(throttle->budget, probe, counters.fired,
                      cost_of_firing(throttle, probe, &counters), now);
    }
    SCOPED(budget_orders) struct budget_orders orders = {0};
    budget_settle(throttle->budget,
                  budget_needs_work(throttle->budget) ? work_done(throttle, now) : 0, now, &orders);
    attach_manager_pause(throttle->manager, &orders.pause);
    attach_manager_resume(throttle->manager, &orders.resume);
    VEC_EACH(probe, &orders.pause)
        if (budget_pauses(throttle->budget, (uint32_t)*probe) == 1)
            notice(NOTICE_WARNING,
                   "throttling %s to stay within the budget of %g%%; it sees only the calls made "
                   "while it is armed\n"
                   "to see every call, pass --budget off",
                   throttle->plan->names.items[*probe], throttle->share * 100);
    CONTROL_SET(&throttle->programs->memory, alarm_set, orders.wait > FAST_REVIEW);
    throttle->last_review = clock_now();
    worker_set_timer(throttle->worker, throttle->last_review + orders.wait, review);
}

static void begin_job(void *context, void *data)
{
    (void)data;
    struct throttle *throttle = context;
    uint64_t now = throttle->last_review = clock_now();
    throttle->budget = budget_new(throttle->share, (uint32_t)throttle->plan->names.count, now);
    SCOPED(vec) struct numbers pids = {0};
    selection_list(throttle->programs, &pids);
    VEC_EACH(pid, &pids)
        workload_note(&throttle->workload, (uint32_t)*pid, now);
    worker_set_timer(throttle->worker, now + FAST_REVIEW, review);
}

void throttle_begin(struct throttle *throttle)
{
    worker_call(throttle->worker, begin_job, NULL);
}

static void alarm_job(void *context, void *data)
{
    (void)data;
    struct throttle *throttle = context;
    worker_set_timer(throttle->worker, throttle->last_review + FAST_REVIEW, review);
}

void throttle_note_alarm(struct throttle *throttle)
{
    worker_submit(throttle->worker, alarm_job, NULL, NULL, 0);
}

void throttle_finish(struct throttle *throttle, uint64_t end, struct summary *summary)
{
    worker_stop(throttle->worker);
    for (uint32_t probe = 0; probe < throttle->plan->names.count; probe++) {
        throttle->shares[probe] = (struct throttled_probe){
            throttle->plan->names.items[probe], budget_armed_share(throttle->budget, probe, end)};
        if (budget_pauses(throttle->budget, probe)) {
            summary->probes = throttle->shares;
            summary->probe_count = throttle->plan->names.count;
        }
    }
}

void throttle_free(struct throttle *throttle)
{
    if (!throttle)
        return;
    worker_free(throttle->worker);
    budget_free(throttle->budget);
    workload_guard(&throttle->workload);
    free(throttle->fixed_traps);
    free(throttle->shares);
    free(throttle);
}
