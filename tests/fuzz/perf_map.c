/* A perf map that arrives in two parts. Also demangles each name that it gives. */
#include <assert.h>

#include "base/file.h"
#include "symbol/demangle.h"
#include "symbol/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void look_up(struct perf_map *map)
{
    static const uint64_t addresses[] = {0, 0x1000, 0x1010, 0x2000, 0x3000, UINT64_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        struct perf_map_answer then = perf_map_as_of(
            map, addresses[i], &(struct perf_map_extent){8, 24, 48, 0, 0}, PERF_MAP_OPEN_END);
        const struct symbol *found = then.certain ?: then.possible ?: then.later;
        assert(!found || addresses[i] - found->address < found->size);
        const struct symbol *symbol = perf_map_at(map, addresses[i]);
        if (!symbol)
            continue;
        assert(*symbol->name && addresses[i] - symbol->address < symbol->size);
        free(demangle(symbol->name, true));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(fd) int fd = file_from_memory(data, size / 2);
    SCOPED(heap) char *path = xformat("/proc/self/fd/%d", fd);
    SCOPED(perf_map) struct perf_map *map = perf_map_open(OWN_ROOT, path);
    look_up(map);
    file_write_all(fd, data + size / 2, size - size / 2);
    look_up(map);
    return 0;
}
