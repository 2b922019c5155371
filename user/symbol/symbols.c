#include "symbol/symbols.h"

#include <sys/param.h>

#include "base/text.h"

#define MAX_BLOCK ((size_t)64 << 10)

const char *symbols_keep(struct symbols *symbols, const char *name, size_t length)
{
    if (length >= symbols->block_size - symbols->block_used) {
        symbols->block_size = MAX(MIN(symbols->block_size * 2, MAX_BLOCK), length + 1);
        symbols->block_used = 0;
        VEC_PUSH(&symbols->blocks, xcalloc(symbols->block_size, 1));
    }
    char *copy = *VEC_LAST(&symbols->blocks) + symbols->block_used;
    symbols->block_used += length + 1;
    return memcpy(copy, name, length);
}

void symbols_guard(struct symbols *symbols)
{
    strings_guard(&symbols->blocks);
    VEC_FREE(symbols);
    *symbols = (struct symbols){0};
}

bool symbol_is_noise(const char *name)
{
    switch (*name) {
    case '\0':
        return true;
    case '$': /* arm64's $x and $d */
        return name[1] && (!name[2] || name[2] == '.');
    case '.':
        return name[1] == 'L';
    default:
        return starts_with(name, "__pfx_") || starts_with(name, "__cfi_");
    }
}

/* Sorts duplicate symbols next to each other, with the one to keep first. */
static int compare_names(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return strcmp(a->name, b->name) ?: COMPARE(b->size, a->size) ?: COMPARE(b->global, a->global) ?: COMPARE(a->old_version, b->old_version) ?: COMPARE(a->kind, b->kind);
}

/* The name that a programmer would write comes first. */
static int compare_aliases(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return COMPARE(!a->size, !b->size)
               ?: COMPARE(b->kind == SYMBOL_PLT, a->kind == SYMBOL_PLT)
               ?: COMPARE(a->kind == SYMBOL_IFUNC, b->kind == SYMBOL_IFUNC)
               ?: COMPARE(b->global, a->global)
               ?: COMPARE(a->old_version, b->old_version)
               ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
               ?: COMPARE(strlen(a->name), strlen(b->name))
               ?: strcmp(a->name, b->name);
}

static bool holds(const struct symbol *symbol, uint64_t address)
{
    return address - symbol->address < symbol->size;
}

/* This symbol or the nearest one around it that holds the address. */
static const struct symbol *climb(const struct symbol *symbol, uint64_t address)
{
    while (!holds(symbol, address)) {
        if (!symbol->enclosing)
            return NULL;
        symbol -= symbol->enclosing;
    }
    return symbol;
}

static void drop_repeats(struct symbols *symbols)
{
    size_t kept = 0;
    VEC_EACH(symbol, symbols) {
        const struct symbol *last = kept ? &symbols->items[kept - 1] : NULL;
        if (!last || last->address != symbol->address || strcmp(last->name, symbol->name) != 0)
            symbols->items[kept++] = *symbol;
    }
    symbols->count = kept;
}

void symbols_link(struct symbols *symbols)
{
    struct symbol *items = symbols->items;
    for (size_t i = 0; i < symbols->count; i++) {
        const struct symbol *around = i ? climb(&items[i - 1], items[i].address) : NULL;
        items[i].enclosing = around ? (uint32_t)(&items[i] - around) : 0;
    }
}

struct key {
    uint64_t address;
    size_t index;
};

/* A radix sort, since qsort would be a third of the time that it takes to open a vmlinux. */
static struct key *sorted_keys(const struct symbols *symbols)
{
    size_t count = symbols->count;
    struct key *keys = xcalloc(count, sizeof(*keys));
    SCOPED(heap) struct key *spare = xcalloc(count, sizeof(*keys));
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct key){symbols->items[i].address, i};
        differing |= keys[i].address ^ keys[0].address;
    }
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(uint8_t)(differing >> shift))
            continue;
        size_t starts[UINT8_MAX + 2] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(keys[i].address >> shift) + 1]++;
        for (size_t digit = 1; digit <= UINT8_MAX; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(keys[i].address >> shift)]++] = keys[i];
        struct key *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

/* Follows each cycle of the permutation, so as not to need a second table. */
static void sort_by_address(struct symbols *symbols)
{
    SCOPED(heap) struct key *keys = sorted_keys(symbols);
    for (size_t first = 0; first < symbols->count; first++) {
        struct symbol displaced = symbols->items[first];
        size_t to = first;
        for (size_t from; (from = keys[to].index) != first; to = from) {
            symbols->items[to] = symbols->items[from];
            keys[to].index = to;
        }
        symbols->items[to] = displaced;
        keys[to].index = to;
    }
}

static void sort_aliases(struct symbols *symbols, int (*compare)(const void *, const void *))
{
    struct symbol *items = symbols->items;
    for (size_t first = 0, end; first < symbols->count; first = end) {
        for (end = first + 1; end < symbols->count && items[end].address == items[first].address;)
            end++;
        if (end - first > 1)
            qsort(items + first, end - first, sizeof(*items), compare);
    }
}

void symbols_sort(struct symbols *symbols)
{
    if (!symbols->count)
        return;
    sort_by_address(symbols);
    sort_aliases(symbols, compare_names);
    drop_repeats(symbols);
    sort_aliases(symbols, compare_aliases);
    symbols_link(symbols);
    VEC_TRIM(symbols);
}

static const struct symbol *first_alias(const struct symbols *symbols, uint64_t address)
{
    return &symbols->items[address ? VEC_UPPER_BOUND(symbols, address, address - 1) : 0];
}

const struct symbol *symbols_at(const struct symbols *symbols, uint64_t address)
{
    size_t count = VEC_UPPER_BOUND(symbols, address, address);
    if (!count)
        return NULL;
    const struct symbol *nearest = &symbols->items[count - 1], *found = climb(nearest, address);
    if (!found)
        return nearest->address == address ? first_alias(symbols, address) : NULL;
    for (found = first_alias(symbols, found->address); !holds(found, address);)
        found++;
    return found;
}
