/* `trace`, `count` and `record`, which differ only in where the events go. */
#pragma once

#include "cli/options.h"

command_function trace_command, count_command, record_command;
