/* Reads a BPF ring buffer. Unlike libbpf's reader, this one can stop at a place noted earlier, so
 * that no hit is read before the process events that came before it.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct ring {
    uint64_t *consumer;
    const uint64_t *producer;
    const uint8_t *data;
    size_t size;
    uint64_t position;
};

MUST_CHECK struct error *ring_map(int fd, size_t size, struct ring *ring);
void ring_unmap(struct ring *ring);

/* The end of what has been reserved so far. */
static inline uint64_t ring_end(const struct ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

/* The next record before `end`. False if there is none, or it is still being written. */
bool ring_next(struct ring *ring, uint64_t end, struct span *record);
/* Gives back the room of all records so far. */
void ring_release(struct ring *ring);
