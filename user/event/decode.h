/* Decodes the value area that BPF filled in for a hit. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "event/layout.h"

/* Appends "name+0x38" for an address, or returns false. */
typedef bool address_namer(void *context, uint64_t address, bool user, struct text *name);

/* Appends the values in the form of event/value.h. `layout` is NULL for a site with no values. */
void values_decode(const struct value_layout *layout, struct span raw, address_namer *namer,
                   void *context, struct text *values);
/* Appends the user addresses that values_decode will pass to its namer. A site that has any has
 * SITE_NEEDS_PID. */
void values_user_addresses(const struct value_layout *layout, struct span raw,
                           struct numbers *addresses);
