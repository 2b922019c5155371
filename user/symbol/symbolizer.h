/* Everything that is known about the names in one object: its symbols, its DWARF, Go's tables, a
 * JIT's perf map, or fallback names from kallsyms or a recording. Each part is read when first
 * needed. A symbolizer is for one thread.
 */
#pragma once

#include "object/object.h"

struct source_frame {
    const char *function; /* demangled; NULL if unknown */
    const char *file;     /* NULL if unknown */
    unsigned line;        /* 0 if unknown */
};

/* One symbolized address. All frames but the last are inlined; there is at least one. */
struct symbolized {
    uint64_t address; /* as `readelf -s` has it, which a vmlinux may know better than the caller */
    const char *symbol; /* as in the symbol table; NULL outside every symbol's extent */
    bool has_offset;
    uint64_t offset; /* from the start of the last frame's function or of the symbol */
    bool has_file_offset;
    uint64_t file_offset;
    size_t count;
    unsigned references;
    struct source_frame frames[];
};

/* Keep a result and its strings past the next symbolizer_name, though not past its symbolizer. For
 * the symbolizer's thread. Both accept NULL. */
void symbolized_hold(const struct symbolized *symbolized);
void symbolized_release(const struct symbolized *symbolized);

struct symbolizer;

enum symbolizer_depth {
    SYMBOLIZER_SYMBOLS, /* names only: no DWARF is read and nothing is downloaded */
    SYMBOLIZER_FULL,
};

/* The symbolizer that is kept with the object, made on first use. For the main thread. */
RETURNS_NONNULL struct symbolizer *symbolizer_of(struct object *object);
/* What depth symbolizer_of uses from now on; at first SYMBOLIZER_FULL. */
void symbolizer_set_default_depth(enum symbolizer_depth depth);
/* A symbolizer of the caller's own, which must not outlive the object. */
RETURNS_NONNULL struct symbolizer *symbolizer_open(struct object *object,
                                                   enum symbolizer_depth depth);
void symbolizer_close(struct symbolizer *symbolizer);
DEFINE_GUARD(symbolizer, struct symbolizer *, symbolizer_close)

/* Unless `exact`, the address is a return address, and is named for the call before it. The result
 * lasts until the next call on this symbolizer, unless it is held. Can wait for a download: one
 * that failed for a reason that may pass is tried again here, after debuginfod's backoff. */
RETURNS_NONNULL const struct symbolized *symbolizer_name(struct symbolizer *symbolizer,
                                                         uint64_t address, bool exact);

/* ---- The tables themselves, for locating probes ----
 * What these return lasts as long as the symbolizer, and does not change when a download is
 * retried. The addresses in these are the file's own. They differ from a frame's address only for
 * the kernel and modules: see symbolizer_frame_address.
 */
struct candidates;
struct symbols;
struct units;
struct go_table;

RETURNS_NONNULL const struct symbols *symbolizer_symbols(struct symbolizer *symbolizer);
/* Each is NULL if the object has none. */
struct units *symbolizer_units(struct symbolizer *symbolizer);
struct go_table *symbolizer_go_table(struct symbolizer *symbolizer);
struct elf_file *symbolizer_program(struct symbolizer *symbolizer);
struct elf_file *symbolizer_debug_file(struct symbolizer *symbolizer);
/* Convert between the two kinds of address. For a module these cover the object's own section only.
 */
uint64_t symbolizer_frame_address(struct symbolizer *symbolizer, uint64_t file_address);
uint64_t symbolizer_file_address(struct symbolizer *symbolizer, uint64_t frame_address);
/* The candidates that the search for a debug file rejected. */
RETURNS_NONNULL const struct candidates *symbolizer_passed_over(struct symbolizer *symbolizer);
/* The name of the dwz file that the debug file refers to, or NULL. `file` gets it, if it is there.
 */
const char *symbolizer_shared_file(struct symbolizer *symbolizer, struct elf_file **file);
/* An error that says why there is no DWARF and how to get it. */
RETURNS_NONNULL struct error *symbolizer_explain_no_dwarf(struct symbolizer *symbolizer);
