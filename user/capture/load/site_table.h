/* Gives each site the index by which BPF knows it, and loads the site's entry and operations. The
 * indexes of a new table count up from 0.
 *
 * The attach manager adds sites and retires them. Hits that bear a retired index may still be in
 * the ring or a count buffer, so the drain frees it for reuse only once it has read them.
 */
#pragma once

#include "capture/load/programs.h"

struct site_table;

RETURNS_NONNULL struct site_table *site_table_new(const struct programs *programs);
void site_table_free(struct site_table *table);

/* ---- For the attach manager ---- */

/* Holds the site. Fails if the maps have no room left. */
MUST_CHECK struct error *site_table_add(struct site_table *table, struct site *site,
                                        uint32_t *index);
/* For a site that is no longer attached anywhere. */
void site_table_retire(struct site_table *table, uint32_t index);
/* Whether so many sites can be added now. */
bool site_table_has_room(struct site_table *table, size_t count);
/* Whether half of the room for late files, or room for `wanted` sites if that is more, would be
 * lacking even if every retired site were free. */
bool site_table_is_crowded(const struct site_table *table, size_t wanted);
/* Lets BPF find a site by its address under the cookie of a group. Returns 0 or an errno value. */
int site_table_add_to_group(struct site_table *table, uint32_t index, struct group_key key);

/* ---- For the drain ---- */

/* Frees the indexes that were retired before the last call. An epoch must have ended and closed
 * since. */
void site_table_sweep(struct site_table *table);

/* Any thread may ask. The site is borrowed until its index is recycled. */
RETURNS_NONNULL struct site *site_table_get(const struct site_table *table, uint32_t index);
