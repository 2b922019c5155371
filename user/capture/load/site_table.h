/* Gives each site the index by which BPF knows it, and tells BPF what the site does. One thread at
 * a time may add; any may get.
 */
#pragma once

#include "base/map.h"
#include "capture/load/programs.h"
#include "probe/plan/plan.h"

struct site_table {
    const struct programs *programs;
    const struct site *_Atomic *sites;
    uint32_t count, op_count;
    struct map first_ops; /* of each distinct program */
};

void site_table_init(struct site_table *table, const struct programs *programs);
void site_table_guard(struct site_table *table);
/* Its index is the count before the call. */
MUST_CHECK struct error *site_table_add(struct site_table *table, const struct site *site);

static inline const struct site *site_table_get(const struct site_table *table, uint32_t index)
{
    return table->sites[index];
}
