#include "symbol/fallback.h"

static void fallback_names_free(void *data)
{
    struct fallback_names *names = data;
    symbols_guard(&names->symbols);
    map_clear(&names->recorded, free);
    free(names);
}

struct fallback_names *fallback_names_of(struct object *object)
{
    if (!object->extensions[EXTENSION_FALLBACK_NAMES].data)
        object_extend(object, EXTENSION_FALLBACK_NAMES, NEW(struct fallback_names),
                      fallback_names_free);
    return object->extensions[EXTENSION_FALLBACK_NAMES].data;
}

const struct symbols *fallback_symbols(const struct object *object)
{
    const struct fallback_names *names = object->extensions[EXTENSION_FALLBACK_NAMES].data;
    return names && names->symbols.count ? &names->symbols : NULL;
}

const struct recorded_symbol *recorded_symbol_at(const struct object *object, uint64_t address,
                                                 bool exact)
{
    const struct fallback_names *names = object->extensions[EXTENSION_FALLBACK_NAMES].data;
    uint64_t key[] = {address, exact};
    return names ? map_get(&names->recorded, key, sizeof(key)) : NULL;
}

void object_note_symbol(struct object *object, uint64_t address, bool exact, const char *symbol,
                        uint64_t offset)
{
    if (!symbol || !*symbol)
        return;
    uint64_t key[] = {address, exact};
    struct map_entry *entry = map_entry(&fallback_names_of(object)->recorded, key, sizeof(key));
    size_t size = strlen(symbol) + 1;
    struct recorded_symbol *copy = xrealloc(entry->value, sizeof(*copy) + size, 1);
    copy->offset = offset;
    memcpy(copy->symbol, symbol, size);
    entry->value = copy;
}
