/* The thread that changes what is attached while a run goes on: it keeps to the budget, probes
 * files that turn up later, and clears breakpoints out of children. All of these can block for a
 * while.
 */
#pragma once

#include "capture/attach/budget.h"

struct keeper;

/* `budget` may be NULL. From keeper_start to keeper_stop, the thread alone uses the three. */
RETURNS_NONNULL struct keeper *keeper_new(struct plan *plan, struct attachments *attachments,
                                          struct budget *budget);
/* Probes the files offered so far, on the caller's thread. */
void keeper_catch_up(struct keeper *keeper);
MUST_CHECK struct error *keeper_start(struct keeper *keeper);
void keeper_stop(struct keeper *keeper);
void keeper_free(struct keeper *keeper);

/* Any thread may call these. `context` is the keeper. */
void keeper_offer_object(void *context, struct object *object);
void keeper_note_fork(void *context, const struct numbers *children);
void keeper_note_alarm(void *context);
