#include "capture/target/descendants.h"

#include <unistd.h>

#include "base/map.h"
#include "process/proc.h"

struct parentage {
    uint64_t parent, child;
};

static int compare_parents(const void *left, const void *right)
{
    return COMPARE(((const struct parentage *)left)->parent,
                   ((const struct parentage *)right)->parent);
}

void descendants_find(const struct numbers *ancestors, struct numbers *descendants)
{
    SCOPED(vec) struct numbers everyone = {0}, to_visit = {0};
    SCOPED(vec) VEC(struct parentage) pairs = {0};
    proc_all_processes(&everyone);
    VEC_EACH(pid, &everyone)
        if (*pid != (uint64_t)getpid())
            VEC_PUSH(&pairs, (struct parentage){proc_status_number(*pid, "PPid"), *pid});
    VEC_SORT(&pairs, compare_parents);

    SCOPED(map) struct map seen = {0};
    VEC_EACH(pid, ancestors)
        if (map_add(&seen, KEY(*pid)))
            VEC_PUSH(&to_visit, *pid);
    while (to_visit.count) {
        uint64_t parent = to_visit.items[--to_visit.count];
        for (size_t i = VEC_UPPER_BOUND(&pairs, parent, parent);
             i-- && pairs.items[i].parent == parent;) {
            if (!map_add(&seen, KEY(pairs.items[i].child)))
                continue;
            VEC_PUSH(&to_visit, pairs.items[i].child);
            VEC_PUSH(descendants, pairs.items[i].child);
        }
    }
}
