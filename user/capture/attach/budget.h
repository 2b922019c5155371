/* Bounds what probes cost the traced work, by taking hot ones out and putting them back.
 *
 * Each probe has an account. It is charged for every firing: the trap, which is measured once on
 * the tracer itself, and the program, which times a sample of its runs. It is paid a share of the
 * CPU time that the processes in which probes fire have used. A probe in debt is disarmed until it
 * has saved up for another spell. For one thread.
 */
#pragma once

#include "base/clock.h"
#include "capture/attach/attachments.h"
#include "event/event.h"

#define FAST_REVIEW (5 * MILLISECOND)

struct budget;

RETURNS_NONNULL struct budget *budget_new(double share, const struct plan *plan,
                                          struct site_table *table,
                                          struct attachments *attachments);
void budget_free(struct budget *budget);

/* Settles the accounts and acts on them. Gives how long the next call may wait,
 * unless a RECORD_ALARM comes. */
uint64_t budget_review(struct budget *budget);
/* Fills in the armed shares, if any probe was ever throttled. They last as long as the budget. */
void budget_summarize(struct budget *budget, uint64_t end, struct summary *summary);
