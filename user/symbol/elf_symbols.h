/* Gathers the symbols of an ELF file. The table must not outlive the file, and is left unsorted. */
#pragma once

#include "object/elf.h"
#include "symbol/symbols.h"

/* From .symtab and .dynsym. Unless `only` is NULL, just those in that section. */
void symbols_add_file(struct symbols *symbols, struct elf_file *file, const struct section *only);
/* Call it last: a stub that leads to an IFUNC of the same file is named by that symbol. */
void symbols_add_stubs(struct symbols *symbols, struct elf_file *file);
