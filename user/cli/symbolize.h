/* `symbolize`: names addresses. */
#pragma once

#include "cli/options.h"

command_function symbolize_command;
