#include "cli/job_control.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>

#include "base/thread.h"

static const int stop_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU};
static struct sigaction before[ARRAY_SIZE(stop_signals)];

static pthread_t thread;
static sem_t woken;
static atomic_int requested; /* a signal, or 0 */
static atomic_bool running;

static void on_stop(int number)
{
    int saved = errno;
    if (!atomic_exchange(&requested, number))
        sem_post(&woken);
    errno = saved;
}

static void catch_signal(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = on_stop, .sa_flags = SA_RESTART}, NULL);
}

/* Stops by the signal itself, so that the shell reports it as usual. Returns when stacktap
 * continues. */
static void stop_by(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    catch_signal(number);
}

static void *serve(void *capture)
{
    while (!sem_wait(&woken) || errno == EINTR) {
        int number = requested;
        if (!running)
            break;
        if (!number)
            continue;
        capture_suspend(capture);
        stop_by(number);
        requested = 0;
        capture_continue(capture);
    }
    return NULL;
}

struct error *job_control_start(struct capture *capture)
{
    sem_init(&woken, 0, 0);
    running = true;
    struct error *error = thread_start(&thread, THREAD_HELPER, serve, capture);
    running = !error;
    for (size_t i = 0; running && i < ARRAY_SIZE(stop_signals); i++) {
        sigaction(stop_signals[i], NULL, &before[i]);
        if (before[i].sa_handler != SIG_IGN)
            catch_signal(stop_signals[i]);
    }
    return error;
}

void job_control_end(void)
{
    if (!atomic_exchange(&running, false))
        return;
    sem_post(&woken);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        sigaction(stop_signals[i], &before[i], NULL);
}
