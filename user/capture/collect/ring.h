/* Reads a BPF ring buffer. Unlike libbpf's consumer, this one can stop at a position noted earlier,
 * so that no hit is read before the process events that came before it. Start from {.memory = ...}.
 */
#pragma once

#include "base/cursor.h"
#include "capture/load/shared_memory.h"

struct ring {
    struct ring_memory memory;
    uint64_t position;
};

/* The end of what has been reserved so far. */
static inline uint64_t ring_end(const struct ring *ring)
{
    return __atomic_load_n(ring->memory.producer, __ATOMIC_ACQUIRE);
}

/* The next record before `end`, valid until ring_release. False if there is none, or it is still
 * being written. */
bool ring_next(struct ring *ring, uint64_t end, struct span *record);
/* Gives back the room of all records so far. */
void ring_release(struct ring *ring);
