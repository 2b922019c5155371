/* The descriptors that keep each probe armed: BPF links and perf events. Closing them takes the
 * probe's breakpoints out at once, but then waits for the kernel's grace periods. So they are kept
 * apart from the rest of an attachment, where the budget can have them closed without waiting for
 * anything, the attach manager included. Any thread may call these.
 */
#pragma once

#include "base/vec.h"

struct links;

/* Called on a thread of its own when links that were paused have closed. */
typedef void links_listener(void *context);

/* Which descriptors of a probe belong together. */
struct link_owner {
    uint32_t probe, group;
    uint32_t pid; /* of the child that a perf event is for; else 0 */
};

RETURNS_NONNULL struct links *links_new(uint32_t probes, links_listener *listener, void *context);
/* Closes them all, many at a time, and waits for that. Accepts NULL. */
void links_free(struct links *links);

/* Takes the descriptors. Closes them if the probe may not be armed just now. */
void links_add(struct links *links, struct link_owner owner, const int *fds, size_t count);
/* Closes those for one child or, for a pid of 0, of a whole group, and waits until they have
 * closed. */
void links_close(struct links *links, struct link_owner owner);

/* Starts to close all the descriptors of those probes, and returns at once. */
void links_pause(struct links *links, const struct numbers *probes);
/* Pauses every probe, and has later calls of links_resume do nothing. */
void links_pause_for_good(struct links *links);
void links_resume(struct links *links, uint32_t probe);
/* True, once for each pause, when the probe's descriptors have closed. The caller then removes what
 * is left of its attachments. */
bool links_take_closed(struct links *links, uint32_t probe);
/* False from a pause until both links_resume and a true links_take_closed. */
bool links_may_arm(struct links *links, uint32_t probe);
