/* Everything that goes to standard error. */
#pragma once

#include "base/error.h"

/* Makes notices appear. */
void messages_start(bool quiet, bool verbose);
/* Between these two, messages from any thread but the main one are queued for a thread of their
 * own, so that a full pipe or a stopped terminal holds up no other. Call them while no other thread
 * runs. */
MUST_CHECK struct error *messages_start_queue(void);
void messages_end_queue(void);
/* A line that -q does not hide. */
void messages_print(const char *message);
void messages_print_error(const struct error *error);
