/* `doctor`: checks what this host lacks. */
#pragma once

#include "cli/options.h"

command_function doctor_command;
