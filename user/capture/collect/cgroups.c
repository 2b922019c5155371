#include "capture/collect/cgroups.h"

#include <bpf/bpf.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "process/proc.h"

#define RENEW_AFTER (20 * SECOND)
#define FORGET_AFTER (40 * SECOND)

struct known_cgroup {
    bool selected, in_kernel;
    struct container *container;
    char *path;
    uint64_t learnt;
    uint32_t netns; /* that it owns, or 0 */
    uint32_t pid;   /* the last process that was seen in it */
};

struct cgroups {
    const struct programs *programs;
    const struct targets *targets;
    const char *container;
    uint32_t host_netns;
    struct map known;
};

struct cgroups *cgroups_new(const struct programs *programs, const struct targets *targets,
                            const char *container)
{
    struct cgroups *cgroups = NEW(struct cgroups);
    *cgroups = (struct cgroups){programs, targets, container,
                                .host_netns = proc_namespace("/proc/1/ns/net")
                                                  ?: proc_namespace("/proc/self/ns/net")};
    return cgroups;
}

static void free_known(void *data)
{
    struct known_cgroup *known = data;
    container_release(known->container);
    free(known->path);
    free(known);
}

void cgroups_free(struct cgroups *cgroups)
{
    if (cgroups)
        map_clear(&cgroups->known, free_known);
    free(cgroups);
}

static void claim_namespace(struct cgroups *cgroups, struct known_cgroup *known, uint64_t id,
                            uint32_t netns)
{
    if (!netns || netns == cgroups->host_netns ||
        !(known->container || (cgroups->targets->by_cgroup && known->selected)))
        return;
    known->netns = netns;
    /* The containers of a pod share a namespace. The selected one counts as its owner. */
    int map = cgroups->programs->maps[MAP_NETNS_OWNERS];
    uint64_t owner;
    if (known->selected || bpf_map_lookup_elem(map, &netns, &owner) ||
        cgroups_verdict(cgroups, owner) != CGROUP_SELECTED)
        bpf_map_update_elem(map, &netns, &id, BPF_ANY);
}

/* `names` start at the root. `within` says whether it is in or below the cgroup of --cgroup. */
static void learn(struct cgroups *cgroups, uint64_t id, const char *const *names, size_t depth,
                  bool within, uint32_t pid, uint32_t netns)
{
    struct map_entry *entry = map_entry(&cgroups->known, KEY(id));
    struct known_cgroup *known = entry->value = entry->value ?: NEW(struct known_cgroup);
    if (!known->container || !known->container->name) {
        container_release(known->container);
        known->container = container_of_cgroup(names, depth, pid);
    }
    known->selected =
        (!cgroups->targets->cgroup.id || within) &&
        (!cgroups->container ||
         (known->container && container_matches(known->container, cgroups->container)));
    SCOPED(text) struct text path = {0};
    for (size_t i = 0; i < depth; i++)
        text_printf(&path, "/%s", names[i]);
    known->path = known->path ?: text_take(&path);
    known->learnt = clock_now();
    known->in_kernel = true;
    known->pid = pid ?: known->pid;
    uint32_t verdict = known->selected ? CGROUP_SELECTED : CGROUP_REJECTED;
    bpf_map_update_elem(cgroups->programs->maps[MAP_CGROUPS], &id, &verdict, BPF_ANY);
    claim_namespace(cgroups, known, id, netns);
}

void cgroups_learn(struct cgroups *cgroups, const struct cgroup_record *record)
{
    const char *names[CGROUP_DEPTH];
    size_t depth = 0;
    bool within = false;
    for (size_t level = record->depth; level--;) {
        within |= record->levels[level].id == cgroups->targets->cgroup.id;
        if (*record->levels[level].name)
            names[depth++] = record->levels[level].name;
    }
    if (record->depth)
        learn(cgroups, record->levels[0].id, names, depth, within, record->pid, record->netns);
}

/* Gives the id of the process's cgroup, or 0. */
static uint64_t learn_from_process(struct cgroups *cgroups, uint32_t pid)
{
    const struct cgroup_choice *choice = &cgroups->targets->cgroup;
    SCOPED(cgroup_lineage) struct cgroup_lineage lineage = {0};
    if (!cgroup_lineage_of_process(choice->subsystem, pid, &lineage))
        return 0;
    uint64_t id = *VEC_LAST(&lineage.ids);
    if (map_get(&cgroups->known, KEY(id)))
        return id;
    bool within = false;
    VEC_EACH(ancestor, &lineage.ids)
        within |= *ancestor == choice->id;
    SCOPED(heap) char *netns = xformat("/proc/%" PRIu32 "/ns/net", pid);
    learn(cgroups, id, (const char *const *)lineage.names.items, lineage.names.count, within, pid,
          proc_namespace(netns));
    return id;
}

bool cgroups_select_process(struct cgroups *cgroups, uint32_t pid)
{
    uint64_t id = learn_from_process(cgroups, pid);
    if (id)
        return cgroups_verdict(cgroups, id) == CGROUP_SELECTED;
    MAP_EACH(entry, &cgroups->known) {
        const struct known_cgroup *known = entry->value;
        if (known->selected && known->pid == pid)
            return true;
    }
    return false;
}

enum cgroup_verdict cgroups_verdict(const struct cgroups *cgroups, uint64_t id)
{
    const struct known_cgroup *known = map_get(&cgroups->known, KEY(id));
    if (!known)
        return CGROUP_UNDECIDED;
    return known->selected ? CGROUP_SELECTED : CGROUP_REJECTED;
}

struct container *cgroups_container(const struct cgroups *cgroups, uint64_t id)
{
    const struct known_cgroup *known = map_get(&cgroups->known, KEY(id));
    return known ? known->container : NULL;
}

struct sweep {
    struct cgroups *cgroups;
    uint64_t now;
};

static bool age(struct map_entry *entry, void *context)
{
    const struct sweep *sweep = context;
    const int *maps = sweep->cgroups->programs->maps;
    struct known_cgroup *known = entry->value;
    uint64_t id = *(const uint64_t *)map_key(entry), owner;
    if (sweep->now < known->learnt + RENEW_AFTER)
        return false;
    /* Packets may come for a container in which nothing fires. */
    if (known->netns && cgroup_at(sweep->cgroups->targets->cgroup.subsystem, known->path) == id) {
        known->learnt = sweep->now;
        return false;
    }
    if (known->in_kernel)
        bpf_map_delete_elem(maps[MAP_CGROUPS], &id);
    known->in_kernel = false;
    if (sweep->now < known->learnt + FORGET_AFTER)
        return false;
    if (!bpf_map_lookup_elem(maps[MAP_NETNS_OWNERS], &known->netns, &owner) && owner == id)
        bpf_map_delete_elem(maps[MAP_NETNS_OWNERS], &known->netns);
    free_known(known);
    return true;
}

void cgroups_sweep(struct cgroups *cgroups, uint64_t now)
{
    map_sweep(&cgroups->known, age, &(struct sweep){cgroups, now});
}
