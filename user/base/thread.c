#include "base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>

/* As ps and top show them. */
static const char *const names[THREAD_ROLES] = {
    [THREAD_DRAIN] = "st-drain",       [THREAD_UNWINDER] = "st-unwinder",
    [THREAD_TABLES] = "st-tables",     [THREAD_CONTAINERS] = "st-containers",
    [THREAD_SWEEPER] = "st-sweeper",   [THREAD_RESOLVER] = "st-resolver",
    [THREAD_ATTACH] = "st-attach",     [THREAD_BUDGET] = "st-budget",
    [THREAD_MESSAGES] = "st-messages", [THREAD_HELPER] = "st-helper",
};

static _Thread_local enum thread_role own_role;
static atomic_uint running[THREAD_ROLES];

struct start {
    enum thread_role role;
    void *(*run)(void *argument);
    void *argument;
};

static void *run_in_role(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    own_role = start.role;
    prctl(PR_SET_NAME, names[start.role]);
    void *result = start.run(start.argument);
    running[start.role]--;
    return result;
}

struct error *thread_start(pthread_t *thread, enum thread_role role, void *(*run)(void *argument),
                           void *argument)
{
    struct start *start = NEW(struct start);
    *start = (struct start){role, run, argument};
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    running[role]++;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(thread, NULL, run_in_role, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return NULL;
    running[role]--;
    free(start);
    return error_errno(failure, "cannot start a thread");
}

enum thread_role thread_role(void)
{
    return own_role;
}

bool thread_owns(enum thread_role role)
{
    return own_role == role || (own_role == THREAD_MAIN && !running[role]);
}
