#include "capture/load/site_table.h"

#include <bpf/bpf.h>
#include <errno.h>

void site_table_init(struct site_table *table, const struct programs *programs)
{
    *table = (struct site_table){.programs = programs,
                                 .sites = xcalloc(programs->config.sites, sizeof(void *))};
}

void site_table_guard(struct site_table *table)
{
    free((void *)table->sites);
    map_guard(&table->first_ops);
}

static bool place_ops(struct site_table *table, const struct site *site, uint32_t *first)
{
    size_t size = site->ops.count * sizeof(struct op);
    const struct map_entry *known = map_find(&table->first_ops, site->ops.items, size);
    *first = known ? (uint32_t)known->number : table->op_count;
    if (known)
        return true;
    for (uint32_t i = 0; i < site->ops.count; i++)
        if (bpf_map_update_elem(table->programs->maps[MAP_OPS], &(uint32_t){*first + i},
                                &site->ops.items[i], BPF_ANY))
            return false;
    map_entry(&table->first_ops, site->ops.items, size)->number = *first;
    table->op_count += (uint32_t)site->ops.count;
    return true;
}

struct error *site_table_add(struct site_table *table, const struct site *site)
{
    struct site_entry entry = site->entry;
    entry.probe = site->probe;
    entry.op_count = (uint32_t)site->ops.count;
    if (site->kind == SITE_PROFILE)
        entry.flags |= SITE_TIMER;
    if ((entry.flags & SITE_SILENT) &&
        entry.scratch_size > table->programs->config.settings.saved_size)
        return error_new("%s has more values than there is room for until it returns",
                         site->description);
    if ((site->ops.count && !place_ops(table, site, &entry.first_op)) ||
        bpf_map_update_elem(table->programs->maps[MAP_SITES], &table->count, &entry, BPF_ANY))
        return error_hint(error_errno(errno, "no room for the site %s", site->description),
                          "raise --max-probes");
    table->sites[table->count++] = site;
    return NULL;
}
