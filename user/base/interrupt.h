/* Whether the user has asked stacktap to stop. Long waits poll this. */
#pragma once

/* Safe in a signal handler. */
void interrupt_request(void);
/* How many times it was asked: a wait that starts after one request ends at the next. */
unsigned interrupt_count(void);
