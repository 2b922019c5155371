/* Everything that goes to standard error. */
#pragma once

#include "base/error.h"

/* Makes notices appear. */
void messages_start(bool quiet, bool verbose);
/* A line that -q does not hide. */
void messages_print(const char *message);
void messages_print_error(const struct error *error);
