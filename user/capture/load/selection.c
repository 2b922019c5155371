#include "capture/load/selection.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>

struct error *selection_add(const struct programs *programs, const struct numbers *pids,
                            enum process_verdict verdict)
{
    VEC_EACH(pid, pids)
        if (bpf_map_update_elem(programs->maps[MAP_PROCESSES], &(uint32_t){(uint32_t)*pid},
                                &(uint32_t){verdict}, BPF_ANY))
            return error_hint(error_errno(errno, "cannot select %zu processes", pids->count),
                              "select so many with --cgroup or --comm");
    return NULL;
}

void selection_list(const struct programs *programs, struct numbers *pids)
{
    int map = programs->maps[MAP_PROCESSES];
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
        if (kill((pid_t)*pid, 0) && errno == ESRCH)
            bpf_map_delete_elem(programs->maps[MAP_PROCESSES], &(uint32_t){(uint32_t)*pid});
}
