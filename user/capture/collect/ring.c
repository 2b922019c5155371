#include "capture/collect/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define RING_LARGEST_RECORD ((size_t)128 << 10)

struct error *ring_map(int fd, size_t size, struct ring *ring)
{
    size_t page = (size_t)getpagesize();
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (consumer == MAP_FAILED)
        return error_errno(errno, "cannot map the ring buffer");
    *ring = (struct ring){.consumer = consumer, .size = size};
    /* The data follows itself in memory, so a record that wraps can be read in one piece. */
    void *rest = mmap(NULL, page + size + MIN(size, RING_LARGEST_RECORD), PROT_READ, MAP_SHARED, fd,
                      (off_t)page);
    if (rest == MAP_FAILED)
        return error_errno(errno, "cannot map the ring buffer");
    ring->producer = rest;
    ring->data = (const uint8_t *)rest + page;
    return NULL;
}

void ring_unmap(struct ring *ring)
{
    size_t page = (size_t)getpagesize();
    if (ring->consumer)
        munmap(ring->consumer, page);
    if (ring->producer)
        munmap((void *)ring->producer, page + ring->size + MIN(ring->size, RING_LARGEST_RECORD));
}

bool ring_next(struct ring *ring, uint64_t end, struct span *record)
{
    while (ring->position < end) {
        const uint8_t *head = ring->data + (ring->position & (ring->size - 1));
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
    __atomic_store_n(ring->consumer, ring->position, __ATOMIC_RELEASE);
}
