#include "process/snapshot.h"

struct snapshot *snapshot_new(void)
{
    struct snapshot *snapshot = NEW(struct snapshot);
    snapshot->references = 1;
    return snapshot;
}

void snapshot_add(struct snapshot *snapshot, const struct mapping *mapping)
{
    VEC_PUSH(&snapshot->mappings, *mapping);
    object_hold(mapping->object);
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    if (snapshot)
        snapshot->references++;
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references)
        return;
    VEC_EACH(mapping, &snapshot->mappings)
        object_release(mapping->object);
    VEC_FREE(&snapshot->mappings);
    object_release(snapshot->jit);
    free(snapshot);
}

const struct mapping *snapshot_find(const struct snapshot *snapshot, uint64_t address)
{
    for (size_t i = snapshot ? snapshot->mappings.count : 0; i--;) {
        const struct mapping *mapping = &snapshot->mappings.items[i];
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    }
    return NULL;
}
