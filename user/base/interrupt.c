#include "base/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_uint requests;

void interrupt_request(void)
{
    requests++;
}

unsigned interrupt_count(void)
{
    return requests;
}

int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}
