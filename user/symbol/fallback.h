/* The names that an object has without any file: from kallsyms, or from a recording. */
#pragma once

#include "base/map.h"
#include "object/object.h"
#include "symbol/symbols.h"

/* The symbol that a recording gave for one address. */
struct recorded_symbol {
    uint64_t offset;
    char symbol[];
};

struct fallback_names {
    struct symbols symbols; /* by frame address; does not change once the object is shared */
    struct map recorded;    /* struct recorded_symbol, by address; for the main thread */
};

/* Made on first use, and freed with the object. */
RETURNS_NONNULL struct fallback_names *fallback_names_of(struct object *object);
/* Each is NULL if there is none. */
const struct symbols *fallback_symbols(const struct object *object);
const struct recorded_symbol *recorded_symbol_at(const struct object *object, uint64_t address,
                                                 bool exact);

/* Tells an object that was read from a recording what an address was called. `symbol` is as in
 * struct symbolized. A debug file that is found takes precedence. */
void object_note_symbol(struct object *object, uint64_t address, bool exact, const char *symbol,
                        uint64_t offset);
