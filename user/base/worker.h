/* A thread that runs jobs one at a time, in the order in which they were submitted. Any thread may
 * submit one, and never waits for a job by doing so.
 */
#pragma once

#include <stdint.h>

#include "base/thread.h"

struct worker;

/* `context` is the worker's, and `data` is the job's own copy of what was submitted. */
typedef void job_function(void *context, void *data);

MUST_CHECK struct error *worker_start(enum thread_role role, void *context, struct worker **worker);
/* Waits for the job that is running. Those that remain, and any that are submitted later, are
 * discarded. Accepts NULL, and may be called again. */
void worker_stop(struct worker *worker);
/* Stops it first. Accepts NULL. */
void worker_free(struct worker *worker);

/* `discard`, unless NULL, releases what the data holds if the job never runs. Returns a ticket for
 * worker_wait. */
uint64_t worker_submit(struct worker *worker, job_function *run, job_function *discard,
                       const void *data, size_t size);
/* Runs a job on `data` itself, and waits for it. */
void worker_call(struct worker *worker, job_function *run, void *data);
/* Runs a function once, with no data, at that time of clock_now() or between the jobs after it. A
 * worker has one timer, which this replaces. */
void worker_set_timer(struct worker *worker, uint64_t time, job_function *run);

#define ALL_JOBS UINT64_MAX /* as a ticket: those submitted so far */
#define NO_DEADLINE UINT64_MAX

/* Waits on a condition variable. Returns false once clock_now() has reached the deadline. */
bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline);

/* Waits until the job and all before it have run, the worker is stopped, or clock_now() reaches the
 * deadline. */
void worker_wait(struct worker *worker, uint64_t ticket, uint64_t deadline);
/* How many jobs are waiting or running. */
size_t worker_backlog(struct worker *worker);
/* Lets the worker run ahead of ordinary threads, if stacktap has the privilege. The threads that
 * its jobs start inherit that. */
void worker_raise_priority(struct worker *worker);
