/* The file in which a JIT compiler lists its code: lines of "START SIZE name", in hexadecimal. It
 * grows while the process runs, and a line replaces every earlier one that it overlaps.
 *
 * The file may grow without end. The map keeps the entries that were most recently read or looked
 * up, within PERF_MAP_MEMORY; code whose entry was evicted has no name, and never a wrong one.
 */
#pragma once

#include "base/alloc.h"
#include "symbol/symbols.h"

#define PERF_MAP_MEMORY ((size_t)256 << 20)

struct perf_map;

/* The file need not exist yet. Both arguments must outlive the map. */
RETURNS_NONNULL struct perf_map *perf_map_open(int root, const char *path);
void perf_map_close(struct perf_map *map);
DEFINE_GUARD(perf_map, struct perf_map *, perf_map_close)

/* First reads the lines that were added since the last call. NULL if no line covers the address.
 * The result lasts until the next call. */
const struct symbol *perf_map_at(struct perf_map *map, uint64_t address);
