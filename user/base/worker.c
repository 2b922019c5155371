#include "base/worker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"

#define RAISED_NICENESS (-10)

struct job {
    struct job *next;
    job_function *run, *discard;
    _Alignas(max_align_t) char data[];
};

struct worker {
    pthread_t thread;
    void *context;
    pthread_mutex_t lock; /* never held while a job runs */
    pthread_cond_t work_came, job_ended;
    struct job *first, **last;
    uint64_t submitted, finished;
    uint64_t timer_due;
    job_function *on_timer;
    bool stopped;
};

bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline)
{
    if (deadline == NO_DEADLINE)
        return !pthread_cond_wait(condition, lock);
    struct timespec until = clock_deadline(deadline);
    return !pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

static void run_unlocked(struct worker *worker, job_function *run, void *data)
{
    pthread_mutex_unlock(&worker->lock);
    run(worker->context, data);
    pthread_mutex_lock(&worker->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopped) {
        struct job *job = worker->first;
        if (worker->timer_due != NO_DEADLINE && clock_now() >= worker->timer_due) {
            worker->timer_due = NO_DEADLINE;
            run_unlocked(worker, worker->on_timer, NULL);
        } else if (job) {
            if (!(worker->first = job->next))
                worker->last = &worker->first;
            run_unlocked(worker, job->run, job->data);
            free(job);
            worker->finished++;
            pthread_cond_broadcast(&worker->job_ended);
        } else {
            wait_until(&worker->work_came, &worker->lock, worker->timer_due);
        }
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

struct error *worker_start(enum thread_role role, void *context, struct worker **result)
{
    SCOPED(heap) struct worker *worker = NEW(struct worker);
    *worker = (struct worker){.context = context,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .work_came = PTHREAD_COND_INITIALIZER,
                              .job_ended = PTHREAD_COND_INITIALIZER,
                              .last = &worker->first,
                              .timer_due = NO_DEADLINE};
    TRY(thread_start(&worker->thread, role, work, worker));
    *result = TAKE(worker);
    return NULL;
}

static void discard_job(const struct worker *worker, struct job *job)
{
    if (job->discard)
        job->discard(worker->context, job->data);
    free(job);
}

void worker_stop(struct worker *worker)
{
    if (!worker)
        return;
    ASSERT_MAY_WAIT();
    pthread_mutex_lock(&worker->lock);
    bool was_stopped = worker->stopped;
    worker->stopped = true;
    pthread_cond_signal(&worker->work_came);
    pthread_cond_broadcast(&worker->job_ended);
    pthread_mutex_unlock(&worker->lock);
    if (was_stopped)
        return;
    pthread_join(worker->thread, NULL);
    for (struct job *job; (job = worker->first);) {
        worker->first = job->next;
        discard_job(worker, job);
    }
}

void worker_free(struct worker *worker)
{
    worker_stop(worker);
    free(worker);
}

uint64_t worker_submit(struct worker *worker, job_function *run, job_function *discard,
                       const void *data, size_t size)
{
    struct job *job = xrealloc(NULL, 1, sizeof(*job) + size);
    *job = (struct job){.run = run, .discard = discard};
    if (size)
        memcpy(job->data, data, size);
    pthread_mutex_lock(&worker->lock);
    uint64_t ticket = worker->stopped ? 0 : ++worker->submitted;
    if (ticket) {
        *worker->last = job;
        worker->last = &job->next;
    }
    pthread_mutex_unlock(&worker->lock);
    if (ticket)
        pthread_cond_signal(&worker->work_came);
    else
        discard_job(worker, job);
    return ticket;
}

struct call {
    job_function *run;
    void *data;
};

static void run_call(void *context, void *data)
{
    const struct call *call = data;
    call->run(context, call->data);
}

void worker_call(struct worker *worker, job_function *run, void *data)
{
    struct call call = {run, data};
    worker_wait(worker, worker_submit(worker, run_call, NULL, &call, sizeof(call)), NO_DEADLINE);
}

void worker_set_timer(struct worker *worker, uint64_t time, job_function *run)
{
    pthread_mutex_lock(&worker->lock);
    worker->timer_due = time;
    worker->on_timer = run;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->work_came);
}

void worker_wait(struct worker *worker, uint64_t ticket, uint64_t deadline)
{
    ASSERT_MAY_WAIT();
    pthread_mutex_lock(&worker->lock);
    if (ticket == ALL_JOBS)
        ticket = worker->submitted;
    while (worker->finished < ticket && !worker->stopped &&
           wait_until(&worker->job_ended, &worker->lock, deadline))
        continue;
    pthread_mutex_unlock(&worker->lock);
}

size_t worker_backlog(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    size_t backlog = worker->submitted - worker->finished;
    pthread_mutex_unlock(&worker->lock);
    return backlog;
}

static void raise_own_priority(void *context, void *data)
{
    (void)context;
    (void)data;
    setpriority(PRIO_PROCESS, (id_t)gettid(), RAISED_NICENESS);
}

void worker_raise_priority(struct worker *worker)
{
    worker_submit(worker, raise_own_priority, NULL, NULL, 0);
}
