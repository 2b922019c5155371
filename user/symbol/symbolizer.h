/* Everything that is known about the names in one object: its symbols, its DWARF, Go's tables, a
 * JIT's perf map, or what a recording or kallsyms listed. Each part is read when first needed.
 * An image is for one thread.
 */
#pragma once

#include "object/object.h"

struct source_frame {
    const char *function; /* demangled; NULL if unknown */
    const char *file;     /* NULL if unknown */
    unsigned line;        /* 0 if unknown */
};

/* The names of one address. All frames but the last are inlined; there is at least one. */
struct naming {
    uint64_t address; /* as `readelf -s` has it, which a vmlinux may know better than the caller */
    const char *symbol; /* as in the symbol table; NULL outside every symbol's extent */
    bool has_offset;
    uint64_t offset; /* from the start of the last frame's function or of the symbol */
    bool has_file_offset;
    uint64_t file_offset;
    size_t count;
    struct source_frame frames[];
};

struct image;

enum image_depth {
    IMAGE_SYMBOLS, /* names only: no DWARF is read and nothing is downloaded */
    IMAGE_FULL,
};

/* The image that is kept with the object, made on first use. For the main thread. */
RETURNS_NONNULL struct image *image_of(struct object *object);
/* What depth image_of uses from now on; at first IMAGE_FULL. */
void image_set_default_depth(enum image_depth depth);
/* An image of the caller's own, which must not outlive the object. */
RETURNS_NONNULL struct image *image_open(struct object *object, enum image_depth depth);
void image_close(struct image *image);
DEFINE_GUARD(image, struct image *, image_close)

/* Unless `exact`, the address is a return address, and is named for the call before it. The result
 * is cached and lasts as long as the image. */
RETURNS_NONNULL const struct naming *image_name(struct image *image, uint64_t address, bool exact);

/* Tells an object that was read from a recording what an address was called. `symbol` is as in
 * struct naming. A debug file that is found takes precedence. */
void object_note_symbol(struct object *object, uint64_t address, bool exact, const char *symbol,
                        uint64_t offset);

/* ---- For those who look for places by name ----
 * The addresses in these are the file's own. They differ from a frame's address only for the kernel
 * and modules: see image_frame_address.
 */
struct candidates;
struct symbols;
struct units;
struct go_table;

RETURNS_NONNULL const struct symbols *image_symbols(struct image *image);
/* Each is NULL if the object has none. */
struct units *image_units(struct image *image);
struct go_table *image_go_table(struct image *image);
struct elf_file *image_program(struct image *image);
struct elf_file *image_debug_file(struct image *image);
/* For a module these cover the object's own section only. */
uint64_t image_frame_address(struct image *image, uint64_t file_address);
uint64_t image_file_address(struct image *image, uint64_t frame_address);
/* The files that the search for a debug file did not take. */
RETURNS_NONNULL const struct candidates *image_passed_over(struct image *image);
/* The name of the dwz file that the debug file refers to, or NULL. `file` gets it, if it is there.
 */
const char *image_shared_file(struct image *image, struct elf_file **file);
/* An error that says why there is no DWARF and how to get it. */
RETURNS_NONNULL struct error *image_explain_no_dwarf(struct image *image);
