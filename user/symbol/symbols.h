/* The symbols of one object, sorted by address: code, data and PLT stubs. */
#pragma once

#include "base/vec.h"

enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_IFUNC,
    SYMBOL_DATA,
    SYMBOL_PLT
};

struct symbol {
    uint64_t address, size;
    const char *name; /* mangled, with no version; "puts@plt" for a stub */
    const char *file; /* of a local symbol, where the table says; else NULL */
    uint8_t kind;
    bool global;
    bool old_version;
    bool untyped;       /* a bare label, which may mark data even among code */
    uint32_t enclosing; /* how many items back a symbol that extends over this one is, or 0 */
};

/* Every alias has an item; of those at one address, the one to show comes first. */
struct symbols {
    VEC_FIELDS(struct symbol);
    struct strings blocks; /* hold the names that no file does */
    size_t block_size, block_used;
};

/* The symbol whose extent holds the address, or NULL. */
const struct symbol *symbols_at(const struct symbols *symbols, uint64_t address);

/* ---- Building a table: push the items, then sort ---- */

/* A copy of a name that lasts as long as the table. */
RETURNS_NONNULL const char *symbols_keep(struct symbols *symbols, const char *name, size_t length);
/* Also drops repeats. */
void symbols_sort(struct symbols *symbols);
/* Sets `enclosing` anew, after sizes have changed or items were removed. */
void symbols_link(struct symbols *symbols);
void symbols_guard(struct symbols *symbols);
/* Whether a name marks padding, a change of instruction set or the like, and no function. */
bool symbol_is_noise(const char *name);
