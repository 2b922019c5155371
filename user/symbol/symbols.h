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
};

/* Every alias has an item; of those at one address, the one to show comes first. */
struct symbols {
    VEC_FIELDS(struct symbol);
};

/* The symbol whose extent holds the address, or NULL. */
const struct symbol *symbols_at(const struct symbols *symbols, uint64_t address);
