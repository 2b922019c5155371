/* The code that one program generates in one process, and how far its perf map had got at each
 * moment. For the drain, which opens the map but never parses it.
 *
 * A perf map has no times, but it only grows, so its size at a hit says which lines came before the
 * hit. BPF notes that size once it has been told of the file. For earlier hits it is bounded by the
 * sizes that the drain saw. A frame's object is a moment: an OBJECT_JIT that has those bounds, and
 * the JIT as its parent.
 */
#pragma once

#include "abi.h"
#include "object/object.h"

#define SIZE_NOT_NOTED UINT64_MAX

/* The size in a FRAME_MAP_SIZE word; SIZE_NOT_NOTED for any other word. */
static inline uint64_t jit_noted_size(uint64_t word)
{
    return (word & FRAME_MAP_SIZE) == FRAME_MAP_SIZE ? word & FRAME_PAYLOAD : SIZE_NOT_NOTED;
}

struct jit_hooks {
    /* Has BPF note the file's size at each hit of the process. False if it cannot. May be NULL. */
    bool (*publish)(void *context, uint32_t pid, int fd);
    void (*withdraw)(void *context, uint32_t pid);
    void *context;
};

struct jit_origin {
    uint32_t pid;
    int root;
    uint64_t born;              /* the time of the fork or exec, or 0 to ask /proc */
    struct object *parent;      /* the JIT that it was forked from, or NULL */
    struct object *predecessor; /* the JIT that had this pid before, or NULL */
};

/* The hooks must last until jit_end. */
RETURNS_NONNULL struct object *jit_new(const struct jit_hooks *hooks,
                                       const struct jit_origin *origin);
/* In the functions below, `object` is a JIT from jit_new. */

/* Looks for the perf map, and notes its size. */
void jit_observe(struct object *object);
/* The program was gone at that time, so later lines are another's. Accepts NULL, and repeats. */
void jit_end(struct object *object, uint64_t time);
/* Ends the JIT, and drops the reference that jit_new gave. Accepts NULL. */
void jit_release(struct object *object);
/* The moment of a hit, held for the caller. `time` is 0 if it is not known,
 * and `size` is what BPF noted, or SIZE_NOT_NOTED. */
RETURNS_NONNULL struct object *jit_moment(struct object *object, uint64_t time, uint64_t size);
/* A moment set to the size that BPF noted, held for the caller. Any thread may call this.
 * `recent` is an earlier result, or NULL, and is used again if it fits. */
RETURNS_NONNULL struct object *jit_narrow(struct object *moment, uint64_t size,
                                          struct object *recent);
