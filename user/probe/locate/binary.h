/* An object while probes are resolved in it. Addresses here are the file's own. */
#pragma once

#include "base/map.h"
#include "symbol/kernel.h"
#include "symbol/symbolizer.h"
#include "symbol/symbols.h"
#include "symbol/units.h"

struct binary {
    struct object *object;
    struct symbolizer *symbolizer;
    bool owns_symbolizer;
    const struct arch *arch;
    const char *name;              /* for messages */
    struct kernel *kernel;         /* NULL for a user's file */
    char *module;                  /* NULL unless it is a section of one */
    uint64_t text_start, text_end; /* of the kernel itself, without what is freed after boot */
    struct types *types;
    struct map definitions; /* what dies_find_definition has found, or failed to */
    Dwarf_CFI *eh_frame;
};

struct extent {
    uint64_t start, end;
};

/* With `own_symbolizer`, it leaves alone the symbolizer that is kept with the object. */
RETURNS_NONNULL struct binary *binary_open(struct object *object, struct kernel *kernel,
                                           bool own_symbolizer);
void binary_close(struct binary *binary);
DEFINE_GUARD(binary, struct binary *, binary_close)

/* Whether there is code at the address, in memory. The linker leaves DWARF for code it dropped. */
bool binary_has_code(const struct binary *binary, uint64_t address);
/* The bytes from an address on; empty if no file has them. */
struct span binary_bytes(const struct binary *binary, uint64_t address);
/* The function around an address, by its symbol, Go's table or its unwind information. */
bool binary_extent(const struct binary *binary, uint64_t address, struct extent *extent);
/* The first symbol of that name and kind, or NULL. */
const struct symbol *binary_symbol(const struct binary *binary, const char *name,
                                   enum symbol_kind kind);
/* For the kernel and modules. False if it is hidden or not loaded. */
bool binary_runtime_address(const struct binary *binary, uint64_t address, uint64_t *runtime);
/* The CFA at an address, if it is a register plus an offset. */
bool binary_cfa(struct binary *binary, uint64_t address, unsigned *base, int64_t *offset);
/* The unwind rules at an address, or NULL. The caller frees them. */
Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address);
