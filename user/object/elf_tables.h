/* The tables that linkers and loaders read: symbols, relocations and the dynamic section. */
#pragma once

#include "object/elf.h"

struct elf_symbol {
    const char *name;
    uint64_t address, size;
    uint8_t type, binding;
    uint16_t section;
    bool old_version; /* kept for programs that were linked long ago */
};

struct elf_symbols {
    const struct elf_file *file;
    struct span entries, names, versions;
    size_t count;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. The latter is found even without section headers. */
struct elf_symbols elf_symbols_of(struct elf_file *file, uint32_t type);
/* Nameless and undefined beyond the end. */
struct elf_symbol elf_symbol_at(const struct elf_symbols *symbols, size_t index);
/* The version that the file defines a dynamic symbol in, such as "GLIBC_2.2.5"; or NULL. */
const char *elf_symbol_version(const struct elf_symbols *symbols, size_t index);
/* Whether the file takes a function from another, by globs that are separated by spaces. Gives the
 * first such name, or NULL. */
const char *elf_imports(struct elf_file *file, const char *patterns);

struct elf_relocation {
    uint64_t offset, addend;
    uint32_t symbol, type;
};

/* For the SHT_RELA sections of a 64-bit file. */
bool elf_next_relocation(struct cursor *section, struct elf_relocation *relocation);
/* Fills in the addresses that the debug sections of a relocatable file leave open. */
void elf_relocate_debug_sections(struct elf_file *file);

/* The first entry with that tag, or 0. */
uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag);
/* Appends the string of each entry with that tag, such as DT_NEEDED. */
void elf_dynamic_strings(const struct elf_file *file, uint64_t tag, struct strings *strings);
