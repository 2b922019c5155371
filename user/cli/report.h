/* `report`: prints recordings. */
#pragma once

#include "cli/options.h"

command_function report_command;
