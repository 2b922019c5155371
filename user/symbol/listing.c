#include "symbol/listing.h"

static void listing_free(void *data)
{
    struct listing *listing = data;
    symbols_guard(&listing->symbols);
    map_clear(&listing->notes, free);
    free(listing);
}

struct listing *listing_of(struct object *object)
{
    if (!object->attached[ATTACHED_LISTING].data)
        object_attach(object, ATTACHED_LISTING, NEW(struct listing), listing_free);
    return object->attached[ATTACHED_LISTING].data;
}

const struct symbols *listed_symbols(const struct object *object)
{
    const struct listing *listing = object->attached[ATTACHED_LISTING].data;
    return listing && listing->symbols.count ? &listing->symbols : NULL;
}

const struct note *listed_note(const struct object *object, uint64_t address, bool exact)
{
    const struct listing *listing = object->attached[ATTACHED_LISTING].data;
    uint64_t key[] = {address, exact};
    return listing ? map_get(&listing->notes, key, sizeof(key)) : NULL;
}

void object_note_symbol(struct object *object, uint64_t address, bool exact, const char *symbol,
                        uint64_t offset)
{
    if (!symbol || !*symbol)
        return;
    uint64_t key[] = {address, exact};
    struct map_entry *entry = map_entry(&listing_of(object)->notes, key, sizeof(key));
    size_t size = strlen(symbol) + 1;
    struct note *note = xrealloc(entry->value, sizeof(*note) + size, 1);
    note->offset = offset;
    memcpy(note->symbol, symbol, size);
    entry->value = note;
}
