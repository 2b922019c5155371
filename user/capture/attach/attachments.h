/* Everything that is attached, by probe. For one thread at a time. */
#pragma once

#include "capture/load/site_table.h"

struct attachments;

/* `by_probe` keeps the probes apart, so that each can be disarmed alone. */
RETURNS_NONNULL struct attachments *attachments_new(struct site_table *table, bool by_probe);
/* Detaches, many at a time, since the kernel waits for a grace period each time. */
void attachments_free(struct attachments *attachments);

/* Takes in sites, unarmed. Leaves out any that is already there by way of another path to its file.
 */
MUST_CHECK struct error *attachments_add(struct attachments *attachments, struct site *const *sites,
                                         size_t count);
/* Arms all that is not armed or paused. Watchpoints wait for a call with `watchpoints` set. */
MUST_CHECK struct error *attachments_arm(struct attachments *attachments, bool watchpoints);
void attachments_pause(struct attachments *attachments, uint32_t probe);
/* To be followed by attachments_arm. */
void attachments_resume(struct attachments *attachments, uint32_t probe);
/* A child is born with its parent's breakpoints. This takes them out of those that are not
 * selected. */
void attachments_clear_children(struct attachments *attachments);
/* Makes sure that new descendants of a command keep theirs. */
void attachments_pin_children(struct attachments *attachments, const struct numbers *pids);

/* How many sites make hits. */
size_t attachments_count(const struct attachments *attachments);
uint64_t attachments_misses(const struct attachments *attachments);
