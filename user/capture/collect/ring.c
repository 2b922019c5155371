#include "capture/collect/ring.h"

#include <linux/bpf.h>
#include <sys/param.h>

bool ring_next(struct ring *ring, uint64_t end, struct span *record)
{
    while (ring->position < end) {
        const uint8_t *head = ring->memory.data + (ring->position & (ring->memory.size - 1));
        uint32_t length = __atomic_load_n((const uint32_t *)(const void *)head, __ATOMIC_ACQUIRE);
        if (length & BPF_RINGBUF_BUSY_BIT)
            return false;
        *record =
            (struct span){head + BPF_RINGBUF_HDR_SZ, length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT};
        ring->position += roundup(record->size + BPF_RINGBUF_HDR_SZ, 8);
        if (!(length & BPF_RINGBUF_DISCARD_BIT))
            return true;
    }
    return false;
}

void ring_release(struct ring *ring)
{
    __atomic_store_n(ring->memory.consumer, ring->position, __ATOMIC_RELEASE);
}
