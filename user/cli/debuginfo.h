/* `debuginfo`: says which debug file an object gets, and why. */
#pragma once

#include "cli/options.h"

command_function debuginfo_command;
