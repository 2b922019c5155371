/* The threads of a run, and assertions on what each may touch. docs/architecture.md says what each
 * one does and what it may wait for.
 */
#pragma once

#include <assert.h>
#include <pthread.h>

#include "base/error.h"

enum thread_role {
    THREAD_MAIN,
    THREAD_DRAIN,
    THREAD_UNWINDER,
    THREAD_TABLES,
    THREAD_CONTAINERS,
    THREAD_SWEEPER,
    THREAD_RESOLVER,
    THREAD_ATTACH,
    THREAD_BUDGET,
    THREAD_MESSAGES,
    THREAD_HELPER, /* makes one blocking call for another thread, and owns nothing */
    THREAD_ROLES
};

/* Starts a thread that takes no asynchronous signal. */
MUST_CHECK struct error *thread_start(pthread_t *thread, enum thread_role role,
                                      void *(*run)(void *argument), void *argument);
enum thread_role thread_role(void);

/* Whether the caller may touch what belongs to that role. The main thread may while no thread has
 * the role, which lets it set up and tear down. */
bool thread_owns(enum thread_role role);
#define ASSERT_THREAD(role) assert(thread_owns(role))

/* Marks work that can take long: a download, a search for files, a parse of a large file, a write
 * to a pipe, or a wait for another thread. The drain and the budget's thread do none of it. */
#define ASSERT_MAY_WAIT() assert(thread_role() != THREAD_DRAIN && thread_role() != THREAD_BUDGET)
