/* Sizes the BPF maps for a run. */
#pragma once

#include "capture/load/config.h"

/* The kernel memory that unwind tables may take. */
#define TABLE_MEMORY_LIMIT ((size_t)128 << 20)

struct bpf_object;

/* For an object that is open but not loaded. May change the settings to fit what the kernel allows.
 */
void map_sizes_set(struct bpf_object *object, struct load_config *config);
