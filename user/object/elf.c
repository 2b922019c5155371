#include "object/elf.h"

#include <errno.h>
#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"

#define COMPRESSED_WITH_ZSTD 2
#define MAX_UNPACKED ((uint64_t)16 << 30)
#define MAX_PACKING_RATIO 256
#define MAX_MINIDEBUG ((size_t)256 << 20)

static struct span file_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (offset >= file->image.size)
        return (struct span){0};
    return (struct span){file->image.data + offset, MIN(size, file->image.size - offset)};
}

bool elf_next_note(struct cursor *notes, struct elf_note *note)
{
    uint64_t owner_size = cursor_u32(notes), size = cursor_u32(notes);
    note->type = cursor_u32(notes);
    note->owner = span_string(cursor_bytes(notes, roundup(owner_size, 4)), 0) ?: "";
    note->contents = cursor_bytes(notes, size);
    cursor_bytes(notes, MIN(-size % 4, cursor_left(notes)));
    return !notes->failed;
}

struct build_id build_id_from_bytes(struct span bytes)
{
    struct build_id id = {0};
    for (size_t i = 0; i < MIN(bytes.size, sizeof(id.hex) / 2); i++)
        snprintf(id.hex + 2 * i, 3, "%02x", bytes.data[i]);
    return id;
}

struct build_id build_id_from_notes(struct cursor notes)
{
    for (struct elf_note note; elf_next_note(&notes, &note);)
        if (note.type == NT_GNU_BUILD_ID && !strcmp(note.owner, "GNU"))
            return build_id_from_bytes(note.contents);
    return (struct build_id){0};
}

static void look_for_build_id(struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (!*file->build_id.hex)
        file->build_id = build_id_from_notes(elf_cursor(file, file_range(file, offset, size)));
}

static void read_sections(struct elf_file *file)
{
    size_t count = 0, names = 0;
    if (elf_getshdrnum(file->handle, &count) || elf_getshdrstrndx(file->handle, &names) ||
        (file->header.e_shoff && !count))
        file->damaged = true;
    for (size_t i = 0; i < count; i++) {
        struct section section = {.handle = elf_getscn(file->handle, i)};
        if (!gelf_getshdr(section.handle, &section.header))
            file->damaged = true;
        section.name = elf_strptr(file->handle, names, section.header.sh_name) ?: "";
        section.address = file->header.e_type == ET_REL && (section.header.sh_flags & SHF_ALLOC)
                              ? SECTION_BASE(i)
                              : section.header.sh_addr;
        if (section.header.sh_type == SHT_NOTE)
            look_for_build_id(file, section.header.sh_offset, section.header.sh_size);
        VEC_PUSH(&file->sections, section);
    }
}

static void read_segments(struct elf_file *file)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(file->handle, i, &header); i++) {
        if (header.p_type == PT_LOAD)
            VEC_PUSH(&file->segments,
                     (struct segment){header.p_vaddr, header.p_offset, header.p_filesz,
                                      header.p_memsz, header.p_flags});
        else if (header.p_type == PT_NOTE)
            look_for_build_id(file, header.p_offset, header.p_filesz);
    }
}

__attribute__((constructor)) static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

struct error *elf_file_open(int fd, const char *path, struct elf_file **result)
{
    SCOPED(elf_file) struct elf_file *file = NEW(struct elf_file);
    file->path = xstrdup(path);
    if ((file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(errno, "cannot read %s", path);
    file->handle = elf_begin(file->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (!file->handle || elf_kind(file->handle) != ELF_K_ELF ||
        !gelf_getehdr(file->handle, &file->header))
        return error_new("%s is not an ELF file", path);
    file->image.data = (const uint8_t *)elf_rawfile(file->handle, &file->image.size);
    file->big_endian = file->header.e_ident[EI_DATA] == ELFDATA2MSB;
    file->word_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    file->arch = file->word_size == 8 ? arch_of_machine(file->header.e_machine) : NULL;
    read_sections(file);
    read_segments(file);
    *result = TAKE(file);
    return NULL;
}

struct error *elf_file_open_path(int root, const char *path, struct elf_file **file)
{
    SCOPED(fd) int fd = file_open(root, path);
    if (fd < 0 && errno == EINVAL)
        return error_new("%s is not a regular file", path);
    return fd < 0 ? error_errno(errno, "cannot open %s", path) : elf_file_open(fd, path, file);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->handle);
    if (file->fd >= 0)
        close(file->fd);
    VEC_EACH(section, &file->sections)
        free(section->unpacked);
    VEC_FREE(&file->sections);
    VEC_FREE(&file->segments);
    free(file->path);
    free(file->program_path);
    free(file);
}

struct section *elf_section(const struct elf_file *file, const char *name)
{
    VEC_EACH(section, &file->sections) {
        /* Old toolchains compress .debug_x under the name .zdebug_x. */
        if (!strcmp(section->name, name) ||
            (starts_with(section->name, ".zdebug") && !strcmp(section->name + 2, name + 1)))
            return section;
    }
    return NULL;
}

struct section *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
    VEC_EACH(section, &file->sections)
        if (section->header.sh_type == type)
            return section;
    return NULL;
}

bool elf_has_contents(const struct elf_file *file, const char *section_name)
{
    const struct section *section = elf_section(file, section_name);
    return section && section->header.sh_type != SHT_NOBITS && section->header.sh_size;
}

/* For a libelf that knows no zstd. The result takes the place of libelf's data, so that libdw reads
 * it too. */
static bool unpack_zstd(struct elf_file *file, struct section *section, const GElf_Chdr *header)
{
    Elf_Data *views[] = {elf_rawdata(section->handle, NULL), elf_getdata(section->handle, NULL)};
    size_t skip = gelf_fsize(file->handle, ELF_T_CHDR, 1, EV_CURRENT);
    if (!views[0] || !views[1] || views[0]->d_size < skip ||
        !(section->unpacked = malloc(header->ch_size + 1)))
        return false;
    if (ZSTD_decompress(section->unpacked, header->ch_size, (const char *)views[0]->d_buf + skip,
                        views[0]->d_size - skip) != header->ch_size)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
        views[i]->d_buf = section->unpacked;
        views[i]->d_size = header->ch_size;
        views[i]->d_type = ELF_T_BYTE;
    }
    section->header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    section->header.sh_size = header->ch_size;
    return gelf_update_shdr(section->handle, &section->header);
}

/* The packed bytes are not read again, so their pages need not count against this process. Should
 * libelf have read the file instead of mapping it, the pages turn to zeros, which is as good. */
static void release_pages(struct span bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skip = -(uintptr_t)bytes.data % page;
    if (bytes.size > skip)
        madvise((void *)(bytes.data + skip), (bytes.size - skip) / page * page, MADV_DONTNEED);
}

/* A small file must not be able to fill the memory. */
static bool may_unpack(struct elf_file *file, uint64_t size)
{
    if (size > MIN(file->image.size * MAX_PACKING_RATIO, MAX_UNPACKED) - file->unpacked_size)
        return false;
    file->unpacked_size += size;
    return true;
}

static bool unpack(struct elf_file *file, struct section *section)
{
    GElf_Chdr header;
    if (!gelf_getchdr(section->handle, &header) || !may_unpack(file, header.ch_size))
        return false;
    struct span packed = file_range(file, section->header.sh_offset, section->header.sh_size);
    bool done = elf_compress(section->handle, 0, 0) > 0
                    ? gelf_getshdr(section->handle, &section->header) != NULL
                    : header.ch_type == COMPRESSED_WITH_ZSTD && unpack_zstd(file, section, &header);
    release_pages(packed);
    return done;
}

/* The old format: "ZLIB", the size in eight big-endian bytes, and the stream. */
static bool unpack_gnu(struct elf_file *file, struct section *section)
{
    struct span packed = file_range(file, section->header.sh_offset, section->header.sh_size);
    struct cursor header = cursor_over(packed, true);
    cursor_u32(&header);
    section->gnu_unpacked =
        may_unpack(file, cursor_uint(&header, 8)) && elf_compress_gnu(section->handle, 0, 0) > 0;
    return section->gnu_unpacked;
}

struct span elf_section_bytes(struct elf_file *file, struct section *section)
{
    if (!section || section->unreadable || section->header.sh_type == SHT_NOBITS ||
        !section->header.sh_size)
        return (struct span){0};
    bool plain = true;
    if (section->header.sh_flags & SHF_COMPRESSED)
        plain = unpack(file, section);
    else if (starts_with(section->name, ".zdebug") && !section->gnu_unpacked)
        plain = unpack_gnu(file, section);
    const Elf_Data *data = plain ? elf_rawdata(section->handle, NULL) : NULL;
    if (data && data->d_buf)
        return (struct span){data->d_buf, data->d_size};
    file->damaged = section->unreadable = true;
    elf_hide_section(section);
    return (struct span){0};
}

void elf_hide_section(struct section *section)
{
    GElf_Shdr hidden = section->header;
    hidden.sh_type = SHT_NOBITS;
    gelf_update_shdr(section->handle, &hidden);
}

struct span elf_named_bytes(struct elf_file *file, const char *name)
{
    return elf_section_bytes(file, elf_section(file, name));
}

bool elf_program_header(const struct elf_file *file, uint32_t type, GElf_Phdr *header)
{
    for (int i = 0; gelf_getphdr(file->handle, i, header); i++)
        if (header->p_type == type)
            return true;
    return false;
}

struct span elf_bytes_at(const struct elf_file *file, uint64_t address)
{
    VEC_EACH(segment, &file->segments) {
        uint64_t into = address - segment->address;
        if (into < segment->file_size)
            return file_range(file, segment->offset + into, segment->file_size - into);
    }
    return (struct span){0};
}

struct elf_file *elf_open_minidebug(struct elf_file *file)
{
    struct span packed = elf_named_bytes(file, ".gnu_debugdata");
    lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    if (!packed.size || lzma_stream_decoder(&stream, MAX_MINIDEBUG, 0) != LZMA_OK)
        return NULL;
    SCOPED(text) struct text bytes = {0};
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK && bytes.length < MAX_MINIDEBUG) {
        stream.avail_out = 1 << 16;
        stream.next_out = (uint8_t *)text_reserve(&bytes, stream.avail_out);
        status = lzma_code(&stream, LZMA_FINISH);
        bytes.length = stream.total_out;
    }
    lzma_end(&stream);
    SCOPED(fd) int fd = status == LZMA_STREAM_END ? file_from_memory(bytes.data, bytes.length) : -1;
    struct elf_file *inner = NULL;
    if (fd < 0 || !succeeded(elf_file_open(fd, file->path, &inner)))
        file->damaged = true;
    return inner;
}

bool segments_address_of(const struct segments *segments, uint64_t offset, uint64_t *address)
{
    VEC_EACH(segment, segments) {
        if (offset - segment->offset < segment->file_size) {
            *address = offset - segment->offset + segment->address;
            return true;
        }
    }
    return false;
}

bool segments_offset_of(const struct segments *segments, uint64_t address, uint64_t *offset)
{
    VEC_EACH(segment, segments) {
        if (address - segment->address < segment->file_size) {
            *offset = address - segment->address + segment->offset;
            return true;
        }
    }
    return false;
}

bool segments_bias(const struct segments *segments, uint64_t start, uint64_t offset, uint64_t *bias)
{
    VEC_EACH(segment, segments) {
        if ((segment->flags & PF_X) && offset < segment->offset + segment->file_size) {
            *bias = start - offset + segment->offset - segment->address;
            return true;
        }
    }
    return false;
}
