/* Follows fork, exec, mmap and exit through the kernel's perf events. For one thread. */
#pragma once

#include "process/address_spaces.h"

struct follower;

/* With no pids, follows the whole host. `epoll` is told when there are events. */
MUST_CHECK struct error *follower_start(const struct numbers *pids, bool descendants, int epoll,
                                        struct follower **follower);
void follower_free(struct follower *follower);

/* Applies every event up to now. Appends the processes that were born. */
void follower_poll(struct follower *follower, struct spaces *spaces, struct numbers *born);
