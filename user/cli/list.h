/* `list`: shows what can be probed. */
#pragma once

#include "cli/options.h"

command_function list_command;
