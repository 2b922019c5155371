/* The executable mappings of one process at one moment. A snapshot never changes, so the drain can
 * hand it to the thread that unwinds a copied stack.
 */
#pragma once

#include "object/object.h"

enum mapping_kind {
    MAPPING_FILE,
    MAPPING_GENERATED, /* anonymous memory, with a JIT's code */
    MAPPING_MOVED,     /* other memory in the place of a file's code, which may be a copy of that */
    MAPPING_UNREADABLE /* a file that could not be opened */
};

struct mapping {
    uint64_t start, end, offset;
    enum mapping_kind kind;
    struct file *file;     /* for MAPPING_FILE and MAPPING_MOVED */
    struct object *object; /* held */
    bool presumed;         /* only a path led to the file, which may be a twin */
    uint64_t serial;       /* of a MAPPING_MOVED; the same in the children that inherit it */
};

struct snapshot {
    atomic_uint references;
    struct object *jit;           /* held: the moment of the process's JIT, or NULL */
    VEC(struct mapping) mappings; /* where they overlap, a later one hides an earlier one */
};

RETURNS_NONNULL struct snapshot *snapshot_new(void);
/* Holds the mapping's object. Only before the snapshot is shared. */
void snapshot_add(struct snapshot *snapshot, const struct mapping *mapping);
/* Both accept NULL. */
struct snapshot *snapshot_hold(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);
DEFINE_GUARD(snapshot, struct snapshot *, snapshot_release)

/* NULL if no code is mapped there, or the snapshot is NULL. */
const struct mapping *snapshot_find(const struct snapshot *snapshot, uint64_t address);
