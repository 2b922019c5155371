/* Rules out compilation units that cannot hold a name, without parsing them.
 *
 * gcc writes a C unit that needs no other, and names things by their offset in .debug_str. Such a
 * unit cannot hold a name unless its bytes hold that offset.
 */
#pragma once

#include "probe/locate/binary.h"

struct unit_filter {
    const char *name;
    struct span info;
    bool usable;
    struct numbers offsets;    /* several, since the name may be the tail of longer strings */
    uint8_t halves[65536 / 8]; /* a bitmap of their low 16 bits */
};

/* The caller sets `name` first. The binary must have DWARF. */
void unit_filter_start(struct unit_filter *filter, struct binary *binary);
void unit_filter_guard(struct unit_filter *filter);
/* False only if the unit with that root DIE cannot hold the name. */
bool unit_filter_passes(const struct unit_filter *filter, Dwarf_Die *root);
