/* The arithmetic of --budget: which probes may be armed, given what they have cost. It reads no
 * clock and makes no system call.
 *
 * Each probe has an account, in nanoseconds. It is charged for every firing, and paid a share of
 * the CPU time that the traced work has used. A probe in debt is paused until it has saved up for
 * another armed period. For one thread at a time.
 */
#pragma once

#include "base/clock.h"
#include "base/vec.h"

/* The time between reviews while probes spend more than they earn. */
#define FAST_REVIEW (5 * MILLISECOND)

struct budget;

/* `share` is from 0 to 1. */
RETURNS_NONNULL struct budget *budget_new(double share, uint32_t probes, uint64_t now);
void budget_free(struct budget *budget);

/* A review is a call of this for each probe, and then one of budget_settle. `fired` counts from the
 * start, and `cost` is that of one firing. */
void budget_charge(struct budget *budget, uint32_t probe, uint64_t fired, double cost,
                   uint64_t now);
/* Whether budget_settle has any use for the work done: something was charged, or a probe is paused.
 */
bool budget_needs_work(const struct budget *budget);
bool budget_any_paused(const struct budget *budget);

struct budget_orders {
    struct numbers pause, resume; /* probes */
    uint64_t wait;                /* until the next review, unless a flood begins */
};

/* `work` is the CPU time since the last review of the processes in which probes fire, with the
 * probes' cost. Fills in zeroed orders. */
void budget_settle(struct budget *budget, uint64_t work, uint64_t now,
                   struct budget_orders *orders);
void budget_orders_guard(struct budget_orders *orders);

/* How many times a probe has been paused. */
uint64_t budget_pauses(const struct budget *budget, uint32_t probe);
/* The share of the time from the start to `end` for which a probe was not paused. */
double budget_armed_share(const struct budget *budget, uint32_t probe, uint64_t end);
