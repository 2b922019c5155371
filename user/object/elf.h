/* One ELF file, open for reading. Anything in it may be corrupt: what cannot be read is absent.
 * Spans and strings last as long as the file. Not for use by two threads at once.
 */
#pragma once

#include <gelf.h>

#include "arch/arch.h"
#include "base/error.h"
#include "base/vec.h"

/* In hexadecimal; "" if there is none. */
struct build_id {
    char hex[129];
};

struct segment {
    uint64_t address, offset, file_size, memory_size;
    uint32_t flags;
};

struct segments {
    VEC_FIELDS(struct segment);
};

/* The sections of a relocatable file, such as a kernel module, all start at 0. They are read as if
 * each stood at this address. */
#define SECTION_BASE(index) ((uint64_t)(index) << 32)

struct section {
    const char *name;
    uint64_t address;
    GElf_Shdr header;
    Elf_Scn *handle;
    void *unpacked;
    bool gnu_unpacked; /* a .zdebug section, which keeps its name */
    bool unreadable;   /* found out by elf_section_bytes */
};

struct elf_file {
    Elf *handle;
    int fd;
    char *path;
    char *program_path; /* of the host's program that this separate debug file is for; or NULL */
    struct span image;
    GElf_Ehdr header;
    const struct arch *arch; /* NULL unless it is a 64-bit file of a known machine */
    bool big_endian;
    unsigned word_size;
    bool damaged;
    uint64_t unpacked_size; /* of its compressed sections so far */
    struct build_id build_id;
    struct segments segments;
    VEC(struct section) sections; /* by index */
};

/* Keeps its own duplicate of `fd`. `path` is for messages. */
MUST_CHECK struct error *elf_file_open(int fd, const char *path, struct elf_file **file);
MUST_CHECK struct error *elf_file_open_path(int root, const char *path, struct elf_file **file);
void elf_file_close(struct elf_file *file);
DEFINE_GUARD(elf_file, struct elf_file *, elf_file_close)

/* NULL if there is none. */
struct section *elf_section(const struct elf_file *file, const char *name);
struct section *elf_section_of_type(const struct elf_file *file, uint32_t type);
/* Uncompressed. Empty for NULL. */
struct span elf_section_bytes(struct elf_file *file, struct section *section);
struct span elf_named_bytes(struct elf_file *file, const char *name);
/* What the section's header claims, so the answer never changes. The bytes may still be unreadable.
 */
bool elf_has_contents(const struct elf_file *file, const char *section_name);
/* Makes libdw take the section for absent. */
void elf_hide_section(struct section *section);
bool elf_program_header(const struct elf_file *file, uint32_t type, GElf_Phdr *header);
/* The bytes from a link-time address to the end of its segment. */
struct span elf_bytes_at(const struct elf_file *file, uint64_t address);
/* The symbols that a stripped file keeps packed in .gnu_debugdata, or NULL. */
struct elf_file *elf_open_minidebug(struct elf_file *file);

static inline struct cursor elf_cursor(const struct elf_file *file, struct span span)
{
    return cursor_over(span, file->big_endian);
}

struct elf_note {
    uint32_t type;
    const char *owner;
    struct span contents;
};

bool elf_next_note(struct cursor *notes, struct elf_note *note);
struct build_id build_id_from_notes(struct cursor notes);
struct build_id build_id_from_bytes(struct span bytes);

bool segments_address_of(const struct segments *segments, uint64_t offset, uint64_t *address);
bool segments_offset_of(const struct segments *segments, uint64_t address, uint64_t *offset);
/* Run-time minus link-time address, given where a mapping of the file's code starts. */
bool segments_bias(const struct segments *segments, uint64_t start, uint64_t offset,
                   uint64_t *bias);
