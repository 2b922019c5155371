#include "capture/load/selection.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "capture/load/maps.h"
#include "process/proc.h"

#define MAX_TAKEN_AT_ONCE 4096

struct error *selection_add(const struct programs *programs, const struct numbers *pids,
                            enum process_verdict verdict)
{
    VEC_EACH(pid, pids)
        if (bpf_map_update_elem(programs->maps->fds[MAP_PROCESSES], &(uint32_t){(uint32_t)*pid},
                                &(uint32_t){verdict}, BPF_ANY))
            return error_hint(error_errno(errno, "cannot select %zu processes", pids->count),
                              "select so many with --cgroup or --comm");
    return NULL;
}

bool selection_has(const struct programs *programs, uint32_t pid)
{
    uint32_t verdict;
    return !bpf_map_lookup_elem(programs->maps->fds[MAP_PROCESSES], &pid, &verdict) &&
           verdict != PROCESS_EXCLUDED;
}

void selection_list(const struct programs *programs, struct numbers *pids)
{
    int map = programs->maps->fds[MAP_PROCESSES];
    uint32_t pid, verdict;
    for (bool first = true; !bpf_map_get_next_key(map, first ? NULL : &pid, &pid); first = false)
        if (!bpf_map_lookup_elem(map, &pid, &verdict) && verdict != PROCESS_EXCLUDED)
            VEC_PUSH(pids, pid);
    numbers_sort_unique(pids);
}

void selection_sweep(const struct programs *programs)
{
    SCOPED(vec) struct numbers pids = {0};
    selection_list(programs, &pids);
    VEC_EACH(pid, &pids)
        if (proc_is_gone(*pid))
            bpf_map_delete_elem(programs->maps->fds[MAP_PROCESSES], &(uint32_t){(uint32_t)*pid});
}

void selection_take_busy(const struct programs *programs, struct numbers *pids)
{
    int map = programs->maps->fds[MAP_BUSY_PROCESSES];
    uint32_t pid;
    /* BPF may add them as fast as they are taken. */
    for (int i = 0; i < MAX_TAKEN_AT_ONCE && !bpf_map_get_next_key(map, NULL, &pid); i++) {
        bpf_map_delete_elem(map, &pid);
        VEC_PUSH(pids, pid);
    }
}

void selection_set_cgroup(const struct programs *programs, uint64_t id, bool selected)
{
    uint32_t verdict = selected ? CGROUP_SELECTED : CGROUP_REJECTED;
    bpf_map_update_elem(programs->maps->fds[MAP_CGROUPS], &id, &verdict, BPF_ANY);
}

void selection_forget_cgroup(const struct programs *programs, uint64_t id)
{
    bpf_map_delete_elem(programs->maps->fds[MAP_CGROUPS], &id);
}

uint64_t selection_netns_owner(const struct programs *programs, uint32_t netns)
{
    uint64_t owner;
    return bpf_map_lookup_elem(programs->maps->fds[MAP_NETNS_OWNERS], &netns, &owner) ? 0 : owner;
}

void selection_set_netns_owner(const struct programs *programs, uint32_t netns, uint64_t owner)
{
    if (owner)
        bpf_map_update_elem(programs->maps->fds[MAP_NETNS_OWNERS], &netns, &owner, BPF_ANY);
    else
        bpf_map_delete_elem(programs->maps->fds[MAP_NETNS_OWNERS], &netns);
}
