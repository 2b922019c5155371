/* The names that an object has without any file: from kallsyms, or from a recording. */
#pragma once

#include "base/map.h"
#include "object/object.h"
#include "symbol/symbols.h"

struct note {
    uint64_t offset;
    char symbol[];
};

struct listing {
    struct symbols symbols; /* by frame address; does not change once the object is shared */
    struct map notes;
};

/* Made on first use. */
RETURNS_NONNULL struct listing *listing_of(struct object *object);
/* Each is NULL if there is none. */
const struct symbols *listed_symbols(const struct object *object);
const struct note *listed_note(const struct object *object, uint64_t address, bool exact);

/* Tells an object that was read from a recording what an address was called. `symbol` is as in
 * struct naming. A debug file that is found takes precedence. */
void object_note_symbol(struct object *object, uint64_t address, bool exact, const char *symbol,
                        uint64_t offset);
