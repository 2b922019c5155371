#include "capture/attach/budget.h"

#include <math.h>
#include <sys/param.h>

#define SLOW_REVIEW (200 * MILLISECOND)
/* The rest is for what no firing shows: arming and disarming, and the target's colder caches. */
#define SPENDABLE 0.5
/* Work is taken to use at least this much of a core, so that a few hits in an idle process are
 * free. */
#define LEAST_WORK 0.1
#define MOST_SAVED (12.0 * MILLISECOND)
#define SAVED_TO_RESUME (10.0 * MILLISECOND)
#define LONGEST_TICK (10.0 * MILLISECOND)
#define FREE_FIRINGS 200.0 /* a second: a probe with no more is quiet, whatever they cost */

struct account {
    uint64_t fired;
    double balance, charge, free_firings;
    uint64_t paused_at; /* 0 while it is armed */
    uint64_t paused_for, pauses;
};

struct budget {
    double share;
    uint32_t probes, paused;
    struct account *accounts;
    double spent; /* in this review */
    uint64_t start, reviewed, wait;
};

struct budget *budget_new(double share, uint32_t probes, uint64_t now)
{
    struct budget *budget = NEW(struct budget);
    *budget = (struct budget){share, probes, .accounts = xcalloc(probes, sizeof(struct account)),
                              .start = now, .reviewed = now};
    for (uint32_t probe = 0; probe < probes; probe++)
        budget->accounts[probe] =
            (struct account){.balance = MOST_SAVED, .free_firings = FREE_FIRINGS};
    return budget;
}

void budget_free(struct budget *budget)
{
    if (budget)
        free(budget->accounts);
    free(budget);
}

void budget_charge(struct budget *budget, uint32_t probe, uint64_t fired, double cost, uint64_t now)
{
    struct account *account = &budget->accounts[probe];
    double firings = (double)(fired - account->fired), elapsed = (double)(now - budget->reviewed);
    account->fired = fired;
    account->free_firings =
        fmin(FREE_FIRINGS, account->free_firings + FREE_FIRINGS * elapsed / SECOND);
    double waived = fmin(firings, account->free_firings);
    account->free_firings -= waived;
    account->charge = (firings - waived) * cost;
    budget->spent += account->charge;
}

bool budget_any_paused(const struct budget *budget)
{
    return budget->paused;
}

bool budget_needs_work(const struct budget *budget)
{
    return budget->spent > 0 || budget->paused;
}

/* Shares out the income evenly, and what one account has no room for goes to the others. So a quiet
 * probe is always paid in full. */
static void pay(struct budget *budget, double income)
{
    for (size_t wanting = budget->probes; wanting && income > 1;) {
        double each = income / (double)wanting;
        wanting = 0;
        for (uint32_t probe = 0; probe < budget->probes; probe++) {
            struct account *account = &budget->accounts[probe];
            double taken = fmin(fmin(each, income), MOST_SAVED - account->balance);
            account->balance += taken;
            income -= taken;
            wanting += account->balance < MOST_SAVED - 1;
        }
    }
}

static void collect_charges(struct budget *budget, double work, double elapsed)
{
    /* A probe is charged for its most expensive trap, but probes cannot have cost more than all the
     * work. That is not known for a new process, and lags by a tick for a running one. */
    double most = work > 0 && elapsed > LONGEST_TICK ? work + LONGEST_TICK : fmax(work, elapsed);
    double scale = budget->spent > most ? most / budget->spent : 1;
    for (uint32_t probe = 0; probe < budget->probes; probe++)
        budget->accounts[probe].balance -= scale * budget->accounts[probe].charge;
}

static void decide(struct budget *budget, uint32_t probe, uint64_t now,
                   struct budget_orders *orders)
{
    struct account *account = &budget->accounts[probe];
    if (!account->paused_at && account->balance < 0) {
        account->paused_at = now;
        account->pauses++;
        budget->paused++;
        VEC_PUSH(&orders->pause, probe);
    } else if (account->paused_at && account->balance >= SAVED_TO_RESUME) {
        account->paused_for += now - account->paused_at;
        account->paused_at = 0;
        budget->paused--;
        VEC_PUSH(&orders->resume, probe);
    }
}

void budget_settle(struct budget *budget, uint64_t work, uint64_t now, struct budget_orders *orders)
{
    double elapsed = (double)(now - budget->reviewed);
    double income =
        SPENDABLE * budget->share * fmax((double)work - budget->spent, LEAST_WORK * elapsed);
    collect_charges(budget, (double)work, elapsed);
    pay(budget, income);
    for (uint32_t probe = 0; probe < budget->probes; probe++)
        decide(budget, probe, now, orders);
    if (budget->spent > income || orders->resume.count)
        budget->wait = FAST_REVIEW;
    else
        budget->wait = MIN(2 * MAX(budget->wait, FAST_REVIEW), SLOW_REVIEW);
    orders->wait = budget->wait;
    budget->reviewed = now;
    budget->spent = 0;
}

void budget_orders_guard(struct budget_orders *orders)
{
    VEC_FREE(&orders->pause);
    VEC_FREE(&orders->resume);
}

uint64_t budget_pauses(const struct budget *budget, uint32_t probe)
{
    return budget->accounts[probe].pauses;
}

double budget_armed_share(const struct budget *budget, uint32_t probe, uint64_t end)
{
    const struct account *account = &budget->accounts[probe];
    uint64_t paused = account->paused_for;
    if (account->paused_at && account->paused_at < end)
        paused += end - account->paused_at;
    return fmax(0, 1 - (double)paused / (double)(end - budget->start + 1));
}
