/* Finds a register by any of the names that probes and USDT notes use for it. */
#pragma once

#include "arch/arch.h"

/* Its DWARF number, or NO_REGISTER. `name` need not be terminated. */
uint8_t arch_register_named(const struct arch *arch, const char *name, size_t length);
