#include "capture/attach/budget.h"

#include <bpf/bpf.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "capture/attach/trap_cost.h"
#include "capture/load/selection.h"

#define SLOW_REVIEW (200 * MILLISECOND)
/* The rest is for what no firing shows: arming and disarming, and the target's colder caches. */
#define SPENDABLE 0.5
/* Work is taken to use at least this much of a core, so that a few hits in an idle process are
 * free. */
#define LEAST_WORK 0.1
#define MOST_SAVED (12.0 * MILLISECOND)
#define ARMED_PERIOD (10.0 * MILLISECOND) /* what a disarmed probe saves up */
#define LONGEST_TICK (10.0 * MILLISECOND)
#define USUAL_TRAP 3000.0
#define KERNEL_TRAP 500.0
#define TIMER_TRAP 2000.0
#define FREE_FIRINGS 200.0 /* a second: a probe with no more is quiet, whatever they cost */
#define FIRINGS_BEFORE_MEASURING 500
#define FORGET_WORKER (10 * SECOND)

struct account {
    struct probe_counters last;
    double balance, charge, program_cost, free_firings;
    double trap; /* 0 until that of a user probe has been measured */
    uint64_t paused_at, paused_for;
    bool throttled;
};

struct worker {
    uint64_t cpu_time, last_fired;
};

struct budget {
    double share;
    double traps[TRAP_KINDS];
    const struct plan *plan;
    struct site_table *table;
    struct attachments *attachments;
    struct account *accounts;
    struct throttled_probe *shares;
    struct map workers; /* by pid; 0 is for interrupts */
    uint64_t start, reviewed, wait;
    struct group own_probes[TRAP_KINDS];
};

/* What interrupts have used, from the first line of /proc/stat. */
static uint64_t interrupt_time(void)
{
    SCOPED(text) struct text stat = {0};
    file_read(OWN_ROOT, "/proc/stat", 256, &stat);
    char *at = strchr(text_string(&stat), ' ');
    uint64_t ticks = 0;
    for (int column = 0; at && column < 7; column++) {
        uint64_t value = strtoull(at, &at, 10);
        ticks += column >= 5 ? value : 0;
    }
    return ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static uint64_t cpu_time_of(uint32_t pid)
{
    clockid_t clock;
    if (!pid)
        return interrupt_time();
    return clock_getcpuclockid((pid_t)pid, &clock) ? 0 : clock_read(clock);
}

static void note_worker(struct budget *budget, uint32_t pid, uint64_t now)
{
    struct map_entry *entry = map_entry(&budget->workers, KEY(pid));
    struct worker *worker = entry->value;
    if (!worker) {
        worker = entry->value = NEW(struct worker);
        worker->cpu_time = cpu_time_of(pid);
    }
    worker->last_fired = now;
}

struct budget *budget_new(double share, const struct plan *plan, struct site_table *table,
                          struct attachments *attachments)
{
    struct budget *budget = NEW(struct budget);
    *budget = (struct budget){share,
                              .plan = plan,
                              .table = table,
                              .attachments = attachments,
                              .accounts = xcalloc(plan->names.count, sizeof(struct account)),
                              .shares = xcalloc(plan->names.count, sizeof(struct throttled_probe))};
    budget->start = budget->reviewed = clock_now();
    for (size_t i = 0; i < plan->names.count; i++)
        budget->accounts[i] = (struct account){.balance = MOST_SAVED, .free_firings = FREE_FIRINGS};
    SCOPED(vec) struct numbers pids = {0};
    selection_list(table->programs, &pids);
    VEC_EACH(pid, &pids)
        note_worker(budget, (uint32_t)*pid, budget->start);
    VEC_EACH(site, &plan->sites) {
        enum site_kind kind = (*site)->kind;
        if (kind != SITE_UPROBE && kind != SITE_URETPROBE)
            budget->accounts[(*site)->probe].trap =
                kind == SITE_PROFILE || kind == SITE_WATCH ? TIMER_TRAP : KERNEL_TRAP;
    }
    return budget;
}

void budget_free(struct budget *budget)
{
    if (!budget)
        return;
    for (size_t i = 0; i < TRAP_KINDS; i++)
        group_free(&budget->own_probes[i]);
    map_clear(&budget->workers, free);
    free(budget->accounts);
    free(budget->shares);
    free(budget);
}

struct tally {
    uint64_t now, work;
    bool keep_all;
};

static bool tally_worker(struct map_entry *entry, void *context)
{
    struct tally *tally = context;
    struct worker *worker = entry->value;
    uint64_t time = cpu_time_of(*(const uint32_t *)map_key(entry));
    if (time > worker->cpu_time)
        tally->work += time - worker->cpu_time;
    worker->cpu_time = time;
    bool gone = (!time && *(const uint32_t *)map_key(entry)) ||
                (!tally->keep_all && tally->now - worker->last_fired > FORGET_WORKER);
    if (gone)
        free(worker);
    return gone;
}

/* The CPU time, since the last call, of the processes in which probes fire. */
static double work_done(struct budget *budget, uint64_t now, bool any_paused)
{
    int map = budget->table->programs->maps[MAP_BUSY_PROCESSES];
    uint32_t pid;
    for (int i = 0; i < 4096 && !bpf_map_get_next_key(map, NULL, &pid); i++) {
        bpf_map_delete_elem(map, &pid);
        if (pid != (uint32_t)getpid())
            note_worker(budget, pid, now);
    }
    struct tally tally = {.now = now, .keep_all = any_paused};
    map_sweep(&budget->workers, tally_worker, &tally);
    return (double)tally.work;
}

static double user_trap(struct budget *budget, uint32_t probe)
{
    enum trap_kind kind = trap_kind_of(&budget->plan->sites, probe);
    if (!budget->traps[kind])
        budget->traps[kind] =
            measure_trap_cost(kind, budget->table, (uint32_t)budget->plan->names.count,
                              &budget->own_probes[kind])
                ?: USUAL_TRAP;
    notice(NOTICE_DETAIL, "a trap of %s costs %.2f microseconds", budget->plan->names.items[probe],
           budget->traps[kind] / 1000);
    return budget->traps[kind];
}

static void charge(struct budget *budget, uint32_t probe, double elapsed)
{
    struct account *account = &budget->accounts[probe];
    struct probe_counters now = {0};
    programs_add_counters(budget->table->programs, probe, &now);
    if (!account->trap && now.fired > FIRINGS_BEFORE_MEASURING)
        account->trap = user_trap(budget, probe);
    if (now.timed)
        account->program_cost = (double)now.timed_ns / (double)now.timed;
    double firings = (double)(now.fired - account->last.fired);
    account->free_firings =
        fmin(FREE_FIRINGS, account->free_firings + FREE_FIRINGS * elapsed / SECOND);
    double waived = fmin(firings, account->free_firings);
    account->free_firings -= waived;
    account->charge = (firings - waived) * ((account->trap ?: USUAL_TRAP) + account->program_cost);
    account->last = now;
}

/* Shares out the income evenly, and what one account has no room for goes to the others. So a quiet
 * probe is always paid in full. */
static void pay(struct budget *budget, double income)
{
    for (size_t wanting = budget->plan->names.count; wanting && income > 1;) {
        double each = income / (double)wanting;
        wanting = 0;
        for (size_t i = 0; i < budget->plan->names.count; i++) {
            struct account *account = &budget->accounts[i];
            double taken = fmin(fmin(each, income), MOST_SAVED - account->balance);
            account->balance += taken;
            income -= taken;
            wanting += account->balance < MOST_SAVED - 1;
        }
    }
}

static void throttle(struct budget *budget, uint32_t probe)
{
    struct account *account = &budget->accounts[probe];
    if (!account->throttled)
        notice(NOTICE_WARNING,
               "throttling %s to stay within the budget of %g%%; it sees only the calls made while "
               "it is armed\n"
               "to see every call, pass --budget off",
               budget->plan->names.items[probe], budget->share * 100);
    account->throttled = true;
    account->paused_at = clock_now();
    attachments_pause(budget->attachments, probe);
}

uint64_t budget_review(struct budget *budget)
{
    uint32_t probes = (uint32_t)budget->plan->names.count;
    double spent = 0;
    bool any_paused = false, any_resumed = false;
    for (uint32_t probe = 0; probe < probes; probe++) {
        charge(budget, probe, (double)(clock_now() - budget->reviewed));
        spent += budget->accounts[probe].charge;
        any_paused |= budget->accounts[probe].paused_at;
    }
    uint64_t now = clock_now();
    double elapsed = (double)(now - budget->reviewed),
           work = spent || any_paused ? work_done(budget, now, any_paused) : 0;
    double income = SPENDABLE * budget->share * fmax(work - spent, LEAST_WORK * elapsed);
    budget->reviewed = now;
    /* A probe is charged for its dearest trap, but probes cannot have cost more than all the
     * work. That is not known for a new process, and lags by a tick for a running one. */
    double most = work && elapsed > LONGEST_TICK ? work + LONGEST_TICK : fmax(work, elapsed);
    double scale = spent ? fmin(1, most / spent) : 1;
    for (uint32_t probe = 0; probe < probes; probe++)
        budget->accounts[probe].balance -= scale * budget->accounts[probe].charge;
    pay(budget, income);

    budget->wait =
        spent > income ? FAST_REVIEW : MIN(2 * MAX(budget->wait, FAST_REVIEW), SLOW_REVIEW);
    for (uint32_t probe = 0; probe < probes; probe++) {
        struct account *account = &budget->accounts[probe];
        if (!account->paused_at && account->balance < 0) {
            throttle(budget, probe);
        } else if (account->paused_at && account->balance >= ARMED_PERIOD) {
            account->paused_for += now - account->paused_at;
            account->paused_at = 0;
            attachments_resume(budget->attachments, probe);
            any_resumed = true;
        }
    }
    if (any_resumed) {
        SCOPED(error) struct error *error = attachments_arm(budget->attachments, true);
        if (error)
            notice_once(NOTICE_WARNING, "a throttled probe stays out: %s", error->message);
        budget->wait = FAST_REVIEW;
    }
    budget->table->programs->control->alarm_set = budget->wait > FAST_REVIEW;
    return budget->wait;
}

void budget_summarize(struct budget *budget, uint64_t end, struct summary *summary)
{
    for (size_t i = 0; i < budget->plan->names.count; i++) {
        const struct account *account = &budget->accounts[i];
        uint64_t paused =
            account->paused_for +
            (account->paused_at && account->paused_at < end ? end - account->paused_at : 0);
        budget->shares[i] = (struct throttled_probe){
            budget->plan->names.items[i],
            fmax(0, 1 - (double)paused / (double)(end - budget->start + 1))};
        if (account->throttled) {
            summary->probes = budget->shares;
            summary->probe_count = budget->plan->names.count;
        }
    }
}
