#include "object/elf_tables.h"

#include <sys/param.h>

#include "base/glob.h"
#include "base/text.h"

#define VERSION_HIDDEN 0x8000

static struct cursor dynamic_entries(const struct elf_file *file)
{
    GElf_Phdr header;
    struct span bytes = {0};
    if (elf_program_header(file, PT_DYNAMIC, &header) && header.p_filesz)
        bytes = elf_bytes_at(file, header.p_vaddr);
    return elf_cursor(file, bytes);
}

static bool next_dynamic(const struct elf_file *file, struct cursor *entries, uint64_t tag,
                         uint64_t *value)
{
    for (uint64_t found; (found = cursor_uint(entries, file->word_size)) != DT_NULL;) {
        *value = cursor_uint(entries, file->word_size);
        if (found == tag)
            return true;
    }
    return false;
}

uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag)
{
    struct cursor entries = dynamic_entries(file);
    uint64_t value;
    return next_dynamic(file, &entries, tag, &value) ? value : 0;
}

static struct span dynamic_table(const struct elf_file *file, uint64_t tag)
{
    uint64_t address = elf_dynamic_value(file, tag);
    return address ? elf_bytes_at(file, address) : (struct span){0};
}

void elf_dynamic_strings(const struct elf_file *file, uint64_t tag, struct strings *strings)
{
    struct span names = dynamic_table(file, DT_STRTAB);
    struct cursor entries = dynamic_entries(file);
    for (uint64_t offset; next_dynamic(file, &entries, tag, &offset);) {
        const char *string = span_string(names, offset);
        if (string && strlen(string) < PATH_MAX && strings->count < 4096)
            VEC_PUSH(strings, xstrdup(string));
    }
}

/* Nothing gives the size of the dynamic symbol table, so it ends where the next table starts. */
static struct span unsized_dynamic_symbols(const struct elf_file *file)
{
    static const uint64_t others[] = {DT_STRTAB, DT_VERSYM, DT_GNU_HASH, DT_HASH, DT_RELA};
    struct span entries = dynamic_table(file, DT_SYMTAB);
    uint64_t start = elf_dynamic_value(file, DT_SYMTAB);
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        entries.size = MIN(entries.size, elf_dynamic_value(file, others[i]) - start);
    return entries;
}

static size_t symbol_size(const struct elf_file *file)
{
    return file->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

struct elf_symbols elf_symbols_of(struct elf_file *file, uint32_t type)
{
    struct elf_symbols symbols = {.file = file};
    struct section *section = elf_section_of_type(file, type);
    if (section && section->header.sh_link < file->sections.count) {
        symbols.entries = elf_section_bytes(file, section);
        symbols.names = elf_section_bytes(file, &file->sections.items[section->header.sh_link]);
    } else if (type == SHT_DYNSYM && (!file->sections.count || file->damaged)) {
        symbols.entries = unsized_dynamic_symbols(file);
        symbols.names = dynamic_table(file, DT_STRTAB);
    }
    if (type == SHT_DYNSYM)
        symbols.versions = dynamic_table(file, DT_VERSYM);
    symbols.count = symbols.entries.size / symbol_size(file);
    return symbols;
}

struct elf_symbol elf_symbol_at(const struct elf_symbols *symbols, size_t index)
{
    const struct elf_file *file = symbols->file;
    struct cursor entry = elf_cursor(file, symbols->entries),
                  version = elf_cursor(file, symbols->versions);
    cursor_seek(&entry, index * symbol_size(file));
    cursor_seek(&version, index * 2);
    struct elf_symbol symbol = {.name = span_string(symbols->names, cursor_u32(&entry)) ?: "",
                                .old_version = cursor_uint(&version, 2) & VERSION_HIDDEN};
    if (file->word_size == 4) {
        symbol.address = cursor_u32(&entry);
        symbol.size = cursor_u32(&entry);
    }
    uint8_t info = cursor_u8(&entry);
    symbol.type = GELF_ST_TYPE(info);
    symbol.binding = GELF_ST_BIND(info);
    cursor_u8(&entry);
    symbol.section = (uint16_t)cursor_uint(&entry, 2);
    if (file->word_size == 8) {
        symbol.address = cursor_uint(&entry, 8);
        symbol.size = cursor_uint(&entry, 8);
    }
    if (file->header.e_type == ET_REL && symbol.section < file->sections.count)
        symbol.address += file->sections.items[symbol.section].address;
    return symbol;
}

const char *elf_symbol_version(const struct elf_symbols *symbols, size_t index)
{
    struct cursor versions = elf_cursor(symbols->file, symbols->versions);
    struct cursor definitions = elf_cursor(symbols->file, dynamic_table(symbols->file, DT_VERDEF));
    cursor_seek(&versions, index * 2);
    uint64_t wanted = cursor_uint(&versions, 2) & ~(uint64_t)VERSION_HIDDEN;
    for (uint64_t at = 0, next = 1; next && !definitions.failed; at += next) {
        cursor_seek(&definitions, at + offsetof(Elf64_Verdef, vd_ndx));
        uint64_t number = cursor_uint(&definitions, 2);
        cursor_seek(&definitions, at + offsetof(Elf64_Verdef, vd_aux));
        uint32_t names = cursor_u32(&definitions);
        next = cursor_u32(&definitions);
        if (number != wanted)
            continue;
        cursor_seek(&definitions, at + names);
        return span_string(symbols->names, cursor_u32(&definitions));
    }
    return NULL;
}

const char *elf_imports(struct elf_file *file, const char *patterns)
{
    struct elf_symbols symbols = elf_symbols_of(file, SHT_DYNSYM);
    for (size_t i = 1; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbol_at(&symbols, i);
        if (symbol.section == SHN_UNDEF && glob_matches_any(patterns, symbol.name))
            return symbol.name;
    }
    return NULL;
}

bool elf_next_relocation(struct cursor *section, struct elf_relocation *relocation)
{
    relocation->offset = cursor_uint(section, 8);
    uint64_t info = cursor_uint(section, 8);
    relocation->symbol = (uint32_t)GELF_R_SYM(info);
    relocation->type = (uint32_t)GELF_R_TYPE(info);
    relocation->addend = cursor_uint(section, 8);
    return !section->failed;
}

void elf_relocate_debug_sections(struct elf_file *file)
{
    if (file->header.e_type != ET_REL || !file->arch)
        return;
    struct elf_symbols symbols = elf_symbols_of(file, SHT_SYMTAB);
    VEC_EACH(section, &file->sections) {
        if (section->header.sh_type != SHT_RELA || section->header.sh_info >= file->sections.count)
            continue;
        struct section *target = &file->sections.items[section->header.sh_info];
        if (!starts_with(target->name, ".debug_"))
            continue;
        struct span bytes = elf_section_bytes(file, target);
        struct cursor entries = elf_cursor(file, elf_section_bytes(file, section));
        for (struct elf_relocation entry; elf_next_relocation(&entries, &entry);) {
            unsigned size = file->arch->absolute_relocation(entry.type);
            if (!size || entry.offset > bytes.size || bytes.size - entry.offset < size)
                continue;
            uint64_t value = elf_symbol_at(&symbols, entry.symbol).address + entry.addend;
            uint8_t *field = (uint8_t *)bytes.data + entry.offset; /* the mapping is private */
            for (unsigned i = 0; i < size; i++)
                field[file->big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
        }
    }
}
