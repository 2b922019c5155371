/* One function for each command. `status` starts at 0 and becomes the exit status if there is no
 * error. */
#pragma once

#include "cli/options.h"

typedef struct error *command_function(const struct options *options, int *status);

command_function trace_command, count_command, record_command, report_command, list_command,
    symbolize_command, debuginfo_command, doctor_command;
