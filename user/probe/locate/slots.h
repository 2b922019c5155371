/* Reads what a file asks the dynamic loader to put in a slot of its PLT or GOT. */
#pragma once

#include "object/elf_tables.h"
#include "probe/locate/binary.h"

/* False if no dynamic relocation applies to that address. */
bool slot_relocation(struct elf_file *file, uint64_t slot, struct elf_relocation *relocation);
/* The symbol that the slot at that address is bound to, or NULL. It lasts as long as the binary. */
const char *slot_symbol(const struct binary *binary, uint64_t slot);
