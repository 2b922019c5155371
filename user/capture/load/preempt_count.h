/* Where BPF finds the kernel's preempt count and how it is laid out. The count tells whether a hit
 * is in an interrupt. */
#pragma once

#include "abi.h"

/* Fills in the settings for it from the kernel's BTF, or warns that it cannot. */
void preempt_count_find(struct settings *settings);
