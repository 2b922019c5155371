/* Whether the user has asked stacktap to stop. Long waits poll this. */
#pragma once

/* Safe in a signal handler. */
void interrupt_request(void);
/* The number of requests so far. A wait notes it at its start, and ends when it changes. */
unsigned interrupt_count(void);
