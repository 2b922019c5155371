/* The thread that changes what is attached while a run goes on: it keeps to the budget, probes
 * files that turn up later, and clears breakpoints out of children. All of these can block for a
 * while.
 */
#pragma once

#include "capture/attach/budget.h"

struct attach_manager;

/* `budget` may be NULL. From attach_manager_start to attach_manager_stop, the thread alone uses the
 * three. */
RETURNS_NONNULL struct attach_manager *
attach_manager_new(struct plan *plan, struct attachments *attachments, struct budget *budget);
/* Probes the files offered so far, on the caller's thread. */
void attach_manager_catch_up(struct attach_manager *manager);
MUST_CHECK struct error *attach_manager_start(struct attach_manager *manager);
void attach_manager_stop(struct attach_manager *manager);
void attach_manager_free(struct attach_manager *manager);

/* Any thread may call these. `context` is the manager. */
void attach_manager_offer_object(void *context, struct object *object);
void attach_manager_note_fork(void *context, const struct numbers *children);
void attach_manager_note_alarm(void *context);
