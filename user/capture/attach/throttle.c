#include "capture/attach/throttle.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/notice.h"
#include "base/worker.h"
#include "capture/attach/budget.h"
#include "capture/attach/workload.h"
#include "capture/load/selection.h"

/* What things are taken to cost the target, in nanoseconds. A uprobe's trap is measured once it
 * matters. */
#define USUAL_UPROBE_TRAP 3000.0
#define KERNEL_TRAP 500.0
#define INTERRUPT_TRAP 2000.0
#define BREAKPOINT_WRITE 5000.0 /* putting one in, or taking it out */

#define FIRINGS_BEFORE_MEASURING 500
#define MAX_NAMED_PROBES 3 /* in one warning */
#define TIME_TO_DISARM (2 * SECOND)

struct probe_cost {
    double fixed_trap; /* 0 for a user probe */
    uint64_t fired;
};

struct throttle {
    double share;
    const struct plan *plan;
    const struct programs *programs;
    struct attach_manager *manager;
    struct worker *worker;
    struct throttled_probe *shares;

    /* The worker's own: */
    struct probe_cost *probes;
    uint64_t *unselected_traps; /* by account, as last charged */
    uint64_t fired;             /* of all probes */
    struct budget *budget;
    struct workload workload;
    uint64_t last_review;
    bool suspended;
};

static uint32_t account_of(const struct throttle *throttle, uint32_t probe)
{
    return load_config_account(&throttle->programs->config, probe);
}

static void charge_probe(struct throttle *throttle, uint32_t probe)
{
    struct probe_cost *cost = &throttle->probes[probe];
    struct probe_counters counters = programs_counters(throttle->programs, probe);
    /* CPUs are summed one after another, and programs that interrupt each other can undo an
     * increment. */
    if (counters.fired <= cost->fired)
        return;
    uint64_t firings = counters.fired - cost->fired;
    cost->fired = counters.fired;
    throttle->fired += firings;
    double trap = cost->fixed_trap;
    if (!trap && throttle->fired > FIRINGS_BEFORE_MEASURING)
        trap = attach_manager_trap_cost(throttle->manager, probe);
    double program = counters.timed ? (double)counters.timed_ns / (double)counters.timed : 0;
    budget_charge(throttle->budget, account_of(throttle, probe), firings,
                  (trap ?: USUAL_UPROBE_TRAP) + program);
}

/* A child that is not selected takes one trap at each breakpoint that it inherited and reaches, in
 * which the kernel takes that one out. No program runs, so only the kernel counts these. */
static void charge_unselected(struct throttle *throttle, uint32_t account)
{
    uint64_t traps = attach_manager_unselected_traps(throttle->manager, account);
    budget_charge(throttle->budget, account, traps - throttle->unselected_traps[account],
                  USUAL_UPROBE_TRAP + 2 * BREAKPOINT_WRITE);
    throttle->unselected_traps[account] = traps;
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

static void announce(const struct throttle *throttle, const struct numbers *paused)
{
    SCOPED(text) struct text names = {0};
    size_t count = 0, step = throttle->programs->config.accounts;
    VEC_EACH(account, paused) {
        if (budget_pauses(throttle->budget, (uint32_t)*account) > 1)
            continue;
        for (size_t probe = *account; probe < throttle->plan->names.count; probe += step)
            if (++count <= MAX_NAMED_PROBES)
                text_add_listed(&names, ", ", throttle->plan->names.items[probe]);
    }
    if (count > MAX_NAMED_PROBES)
        text_printf(&names, " and %zu more", count - MAX_NAMED_PROBES);
    if (count)
        notice(NOTICE_WARNING,
               "throttling %s to stay within the budget of %g%%; %s only the calls made while %s "
               "armed\n"
               "to see every call, pass --budget off",
               text_string(&names), throttle->share * 100, count > 1 ? "they see" : "it sees",
               count > 1 ? "they are" : "it is");
}

static void review(void *context, void *data)
{
    (void)data;
    ASSERT_THREAD(THREAD_BUDGET);
    struct throttle *throttle = context;
    if (throttle->suspended)
        return;
    for (uint32_t probe = 0; probe < throttle->plan->names.count; probe++)
        charge_probe(throttle, probe);
    for (uint32_t account = 0; account < throttle->programs->config.accounts; account++)
        charge_unselected(throttle, account);
    uint64_t now = clock_now();
    SCOPED(budget_orders) struct budget_orders orders = {0};
    budget_settle(throttle->budget,
                  budget_needs_work(throttle->budget) ? work_done(throttle, now) : 0, now, &orders);
    attach_manager_pause(throttle->manager, &orders.pause);
    attach_manager_resume(throttle->manager, &orders.resume);
    announce(throttle, &orders.pause);
    CONTROL_SET(&throttle->programs->memory, alarm_set, orders.wait > FAST_REVIEW);
    throttle->last_review = clock_now();
    worker_set_timer(throttle->worker, throttle->last_review + orders.wait, review);
}

static void note_sites(struct throttle *throttle)
{
    uint32_t accounts = throttle->programs->config.accounts;
    SCOPED(heap) uint32_t *breakpoints = xcalloc(accounts, sizeof(*breakpoints));
    VEC_EACH(site, &throttle->plan->sites) {
        enum site_kind kind = (*site)->kind;
        if (site_is_uprobe(*site))
            breakpoints[account_of(throttle, (*site)->probe)]++;
        else
            throttle->probes[(*site)->probe].fixed_trap =
                kind == SITE_PROFILE || kind == SITE_WATCH ? INTERRUPT_TRAP : KERNEL_TRAP;
    }
    for (uint32_t account = 0; account < accounts; account++)
        budget_set_pause_cost(throttle->budget, account,
                              2 * BREAKPOINT_WRITE * breakpoints[account]);
}

struct error *throttle_start(double share, const struct plan *plan, const struct programs *programs,
                             struct attach_manager *manager, struct throttle **result)
{
    struct throttle *throttle = *result = NEW(struct throttle);
    uint64_t now = clock_now();
    *throttle =
        (struct throttle){share,
                          plan,
                          programs,
                          manager,
                          .shares = xcalloc(plan->names.count, sizeof(*throttle->shares)),
                          .probes = xcalloc(plan->names.count, sizeof(*throttle->probes)),
                          .unselected_traps = xcalloc(programs->config.accounts, sizeof(uint64_t)),
                          .budget = budget_new(share, programs->config.accounts, now)};
    note_sites(throttle);
    SCOPED(vec) struct numbers pids = {0};
    selection_list(programs, &pids);
    VEC_EACH(pid, &pids)
        workload_note(&throttle->workload, (uint32_t)*pid, now);
    TRY(worker_start(THREAD_BUDGET, throttle, &throttle->worker));
    /* Its work is brief and cannot wait, least of all on a host with no CPU to spare. */
    worker_raise_priority(throttle->worker);
    worker_set_timer(throttle->worker, now + FAST_REVIEW, review);
    return NULL;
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

static void suspend_job(void *context, void *data)
{
    struct throttle *throttle = context;
    throttle->suspended = *(const bool *)data;
    SCOPED(vec) struct numbers armed = {0};
    for (uint32_t account = 0; account < throttle->programs->config.accounts; account++)
        if (!budget_is_paused(throttle->budget, account))
            VEC_PUSH(&armed, account);
    if (throttle->suspended) {
        attach_manager_pause(throttle->manager, &armed);
    } else {
        attach_manager_resume(throttle->manager, &armed);
        worker_set_timer(throttle->worker, 0, review);
    }
}

void throttle_suspend(struct throttle *throttle)
{
    worker_call(throttle->worker, suspend_job, &(bool){true});
    links_wait(attach_manager_links(throttle->manager), clock_now() + TIME_TO_DISARM);
}

void throttle_continue(struct throttle *throttle)
{
    worker_call(throttle->worker, suspend_job, &(bool){false});
}

void throttle_finish(struct throttle *throttle, uint64_t end, struct summary *summary)
{
    worker_stop(throttle->worker);
    for (uint32_t probe = 0; probe < throttle->plan->names.count; probe++) {
        double share = links_armed_share(attach_manager_links(throttle->manager),
                                         account_of(throttle, probe), end);
        throttle->shares[probe] =
            (struct throttled_probe){throttle->plan->names.items[probe], share};
        if (share < 1) {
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
    free(throttle->probes);
    free(throttle->unselected_traps);
    free(throttle->shares);
    free(throttle);
}
