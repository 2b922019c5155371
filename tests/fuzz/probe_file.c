/* A whole ELF file, in which probes of every kind are resolved: its DWARF, notes and code. */
#include "base/file.h"
#include "probe/plan/kinds.h"
#include "probe/plan/planner.h"
#include "probe/syntax/parse.h"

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
    SCOPED(planner) struct planner planner = {0};
    /* Under a root that is no folder, no path in the input leads anywhere. */
    if (!succeeded(object_from_fd(fd, fd, "/input", &object)))
        return 0;
    planner_start(&planner, &(struct plan_options){.whole_host = true});
    struct binary *binary = locator_binary(&planner.locator, object);
    for (unsigned i = 0; binary->arch == arch_host() && i < ARRAY_SIZE(texts); i++) {
        SCOPED(probe) struct probe *probe = NULL;
        SCOPED(points) struct points points = {0};
        if (!succeeded(probe_parse(texts[i], "input", &probe)))
            abort();
        planner.probe = probe;
        planner.probe_index = i;
        if (succeeded(locator_find_in(binary, probe, &points)))
            error_free(kinds_add_sites(&planner, &points));
    }
    return 0;
}
