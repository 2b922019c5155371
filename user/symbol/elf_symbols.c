#include "symbol/elf_symbols.h"

#include <sys/param.h>

#include "base/map.h"
#include "base/text.h"
#include "object/elf_tables.h"

/* A corrupt table may give one huge name to every symbol. */
#define MAX_COPIED_NAME 4096

/* False for whatever has no address in the loaded file. */
static bool kind_of(const struct elf_file *file, const struct elf_symbol *symbol, uint8_t *kind)
{
    uint64_t flags = SHF_ALLOC;
    if (symbol->section == SHN_UNDEF ||
        (symbol->section >= SHN_LORESERVE && symbol->section != SHN_XINDEX))
        return false;
    if (symbol->section < file->sections.count && symbol->section != SHN_XINDEX)
        flags = file->sections.items[symbol->section].header.sh_flags;
    if (symbol->type == STT_GNU_IFUNC)
        *kind = SYMBOL_IFUNC;
    else if (symbol->type == STT_FUNC || (symbol->type == STT_NOTYPE && (flags & SHF_EXECINSTR)))
        *kind = SYMBOL_FUNCTION;
    else if (symbol->type == STT_OBJECT || symbol->type == STT_NOTYPE)
        *kind = SYMBOL_DATA;
    else
        return false;
    return flags & SHF_ALLOC;
}

/* .symtab has versions in the names: "name@@CURRENT" and "name@OLD". */
static void cut_version(struct symbols *symbols, struct symbol *symbol)
{
    const char *at = strchr(symbol->name, '@');
    if (!at || at == symbol->name || at - symbol->name > MAX_COPIED_NAME)
        return;
    symbol->old_version = at[1] != '@' && symbol->kind != SYMBOL_DATA;
    symbol->name = symbols_keep(symbols, symbol->name, (size_t)(at - symbol->name));
}

/* mold labels its stubs and slots, in a way of its own. */
static bool is_linker_label(const char *name)
{
    const char *dollar = strrchr(name, '$');
    return dollar && (!strcmp(dollar, "$plt") || !strcmp(dollar, "$pltgot"));
}

static void add_table(struct symbols *symbols, struct elf_file *file, uint32_t type,
                      const struct section *only)
{
    struct elf_symbols table = elf_symbols_of(file, type);
    const char *source = NULL;
    for (size_t i = 1; i < table.count; i++) {
        struct elf_symbol entry = elf_symbol_at(&table, i);
        struct symbol symbol = {.address = entry.address,
                                .size = entry.size,
                                .name = entry.name,
                                .file = entry.binding == STB_LOCAL ? source : NULL,
                                .global = entry.binding != STB_LOCAL,
                                .untyped = entry.type == STT_NOTYPE,
                                .old_version = entry.old_version};
        if (entry.type == STT_FILE)
            source = *entry.name ? entry.name : NULL;
        if ((only && entry.section != only - file->sections.items) ||
            !kind_of(file, &entry, &symbol.kind) || symbol_is_noise(entry.name) ||
            is_linker_label(entry.name))
            continue;
        cut_version(symbols, &symbol);
        VEC_PUSH(symbols, symbol);
    }
}

void symbols_add_file(struct symbols *symbols, struct elf_file *file, const struct section *only)
{
    add_table(symbols, file, SHT_SYMTAB, only);
    add_table(symbols, file, SHT_DYNSYM, only);
}

/* ---- PLT stubs ----
 * Linkers lay them out in many ways, but each jumps through a slot, and the relocation that fills
 * the slot says where to.
 */

struct stub {
    uint64_t address, size, slot;
};

struct stubs {
    VEC_FIELDS(struct stub);
};

static void scan_stubs(struct stubs *stubs, struct elf_file *file, struct section *section)
{
    const struct arch *arch = file->arch;
    struct span code = elf_section_bytes(file, section);
    for (size_t at = 0; at < code.size; at += arch->plt_step) {
        struct stub stub = {section->address + at, MIN(arch->plt_stub_size, code.size - at), 0};
        if (!arch->plt_slot((struct span){code.data + at, code.size - at}, stub.address,
                            &stub.slot))
            continue;
        struct stub *last = stubs->count ? VEC_LAST(stubs) : NULL;
        if (last && stub.address - last->address < last->size) {
            if (last->slot == stub.slot)
                continue; /* the same stub, after its landing pad */
            last->size = stub.address - last->address;
        }
        VEC_PUSH(stubs, stub);
    }
}

/* Beside .plt.sec, .plt keeps the half of each stub that binds it, where its slot points at first.
 */
static void add_lazy_halves(struct stubs *stubs, struct elf_file *file)
{
    const struct section *lazy = elf_section(file, ".plt");
    if (!lazy || !elf_section(file, ".plt.sec"))
        return;
    for (size_t i = 0, count = stubs->count; i < count; i++) {
        struct cursor slot = elf_cursor(file, elf_bytes_at(file, stubs->items[i].slot));
        uint64_t into = cursor_uint(&slot, file->word_size) - lazy->address;
        if (into && into < lazy->header.sh_size)
            VEC_PUSH(stubs, (struct stub){lazy->address + into, stubs->items[i].size,
                                          stubs->items[i].slot});
    }
}

/* Sets the value of each key of `slots` to the name of its target. */
static void name_slots(struct map *slots, struct elf_file *file, const struct symbols *symbols)
{
    struct elf_symbols imports = elf_symbols_of(file, SHT_DYNSYM);
    SCOPED(symbols) struct symbols resolvers = {0};
    VEC_EACH(symbol, symbols)
        if (symbol->kind == SYMBOL_IFUNC)
            VEC_PUSH(&resolvers, *symbol);
    symbols_sort(&resolvers);
    VEC_EACH(section, &file->sections) {
        if (section->header.sh_type != SHT_RELA || !(section->header.sh_flags & SHF_ALLOC))
            continue;
        struct cursor entries = elf_cursor(file, elf_section_bytes(file, section));
        for (struct elf_relocation entry; elf_next_relocation(&entries, &entry);) {
            struct map_entry *slot = map_find(slots, KEY(entry.offset));
            const struct symbol *resolver = slot ? symbols_at(&resolvers, entry.addend) : NULL;
            if (slot && entry.symbol)
                slot->value = (void *)elf_symbol_at(&imports, entry.symbol).name;
            else if (resolver)
                slot->value = (void *)resolver->name;
        }
    }
}

void symbols_add_stubs(struct symbols *symbols, struct elf_file *file)
{
    static const char *const homes[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
    SCOPED(vec) struct stubs stubs = {0};
    SCOPED(map) struct map slots = {0};
    for (size_t i = 0; file->arch && i < ARRAY_SIZE(homes); i++)
        if (elf_has_contents(file, homes[i]))
            scan_stubs(&stubs, file, elf_section(file, homes[i]));
    if (!stubs.count)
        return;
    add_lazy_halves(&stubs, file);
    VEC_EACH(stub, &stubs)
        map_add(&slots, KEY(stub->slot));
    name_slots(&slots, file, symbols);
    VEC_EACH(stub, &stubs) {
        const char *target = map_get(&slots, KEY(stub->slot));
        if (!target || !*target)
            continue;
        SCOPED(heap) char *name = xformat("%.*s@plt", MAX_COPIED_NAME, target);
        VEC_PUSH(symbols, (struct symbol){.address = stub->address,
                                          .size = stub->size,
                                          .name = symbols_keep(symbols, name, strlen(name)),
                                          .kind = SYMBOL_PLT});
    }
}
