#include "capture/collect/epochs.h"

#include "base/clock.h"
#include "base/thread.h"

void epochs_advance(struct epochs *epochs)
{
    ASSERT_THREAD(THREAD_DRAIN);
    assert(epochs->phase == EPOCH_CLOSED);
    epochs->ended_at = clock_now();
    epochs->ended = CONTROL_ADD(epochs->memory, epoch, 1);
    epochs->phase = EPOCH_RUNNING;
}

size_t epochs_stragglers(const struct epochs *epochs)
{
    const struct shared_memory *memory = epochs->memory;
    size_t stragglers = 0;
    for (size_t i = 0; i < memory->scratch_count; i++) {
        const uint64_t *first_word = (const void *)(memory->scratches + i * memory->scratch_size);
        uint64_t stamp = __atomic_load_n(first_word, __ATOMIC_SEQ_CST);
        stragglers += stamp >= STAMP_ENTERING && stamp <= epochs->ended;
    }
    return stragglers;
}

bool epochs_poll(struct epochs *epochs, const struct ring *ring)
{
    if (epochs->phase == EPOCH_RUNNING && !epochs_stragglers(epochs)) {
        epochs->phase = EPOCH_DRAINING;
        epochs->ring_end = ring_end(ring);
    }
    if (epochs->phase != EPOCH_DRAINING || ring->position < epochs->ring_end)
        return false;
    epochs->phase = EPOCH_CLOSED;
    return true;
}
