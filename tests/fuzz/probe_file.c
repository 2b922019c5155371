/* A whole ELF file, in which probes of every kind are resolved: its DWARF, notes and code. */
#include "base/file.h"
#include "probe/plan/planner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const texts[] = {"* $vars",
                                        "items *item item->next->name if item->low == 1",
                                        "locals:8 $vars",
                                        "values.c:87",
                                        "*%return $retval",
                                        "numbers $params counter own if colour == BLUE",
                                        "usdt:*:* $params",
                                        "watch:table+8",
                                        "step+1"};
    SCOPED(fd) int fd = file_from_memory(data, size);
    SCOPED(object) struct object *object = NULL;
    SCOPED(plan) struct plan *plan = NULL;
    /* Under a root that is no folder, no path in the input leads anywhere. */
    if (!succeeded(object_from_fd(fd, fd, "/input", &object)) ||
        !succeeded(planner_start(&(struct plan_options){.whole_host = true}, &plan)))
        return 0;
    struct binary *binary = planner_binary(plan->state, object);
    for (unsigned i = 0; binary->arch == arch_host() && i < ARRAY_SIZE(texts); i++) {
        struct probe *probe;
        SCOPED(points) struct points points = {0};
        if (!succeeded(probe_parse(texts[i], "input", &probe)))
            abort();
        VEC_PUSH(&plan->state->probes, probe);
        if (succeeded(planner_find_in(binary, probe, &points)))
            error_free(sites_add_points(plan, i, &points));
    }
    return 0;
}
