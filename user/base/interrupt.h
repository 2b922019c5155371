/* Whether the user has asked stacktap to stop. Long waits poll this. */
#pragma once

#include <pthread.h>

/* Safe in a signal handler. */
void interrupt_request(void);
/* How many times it was asked: a wait that starts after one request ends at the next. */
unsigned interrupt_count(void);
/* Starts a thread that takes no asynchronous signal. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);
