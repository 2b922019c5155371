/* Ends BPF's epochs (see abi.h), and tells when all that an ended epoch produced has been read. It
 * never waits: the caller polls. Start from {.memory = ...}. For the drain.
 */
#pragma once

#include "capture/collect/ring.h"

enum epoch_phase {
    EPOCH_CLOSED,   /* nothing is left of the epoch before the current one */
    EPOCH_RUNNING,  /* programs may still work in it */
    EPOCH_DRAINING, /* its records are in the ring */
};

struct epochs {
    const struct shared_memory *memory;
    enum epoch_phase phase;
    uint64_t ended, ended_at; /* the last epoch that was ended, and when */
    uint64_t ring_end;
};

/* Begins a new epoch. Only in EPOCH_CLOSED, since there are just two count buffers. */
void epochs_advance(struct epochs *epochs);
/* Returns true, once, when the ended epoch closes: no program works in it, and the ring has been
 * read past its records. The caller then has its count buffer to itself. */
bool epochs_poll(struct epochs *epochs, const struct ring *ring);
/* How many programs may still be working in the ended epoch. */
size_t epochs_stragglers(const struct epochs *epochs);
