/* A package is the sections of many .dwo files joined together, with an index of each unit's share.
 * libdw reads none before elfutils 0.191, and then only under one name. It does read a .dwo file,
 * but only one that a skeleton unit names. So a unit's share is written to a .dwo file in memory,
 * and libdw gets a stand-in for the skeleton, which names that file and borrows the program's
 * addresses and ranges.
 */
#include "symbol/dwp.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "object/debug_search.h"

#define MAX_COLUMNS 8
#define LONG_FORMAT 0xffffffff /* in place of a length: 64-bit DWARF */

/* The index's numbers for sections. Version 2 has no range lists, and uses 8 for macros. */
enum column {
    COLUMN_INFO = 1,
    COLUMN_ABBREVIATIONS = 3,
    COLUMN_LINES,
    COLUMN_LOCATIONS,
    COLUMN_STRING_OFFSETS,
    COLUMN_RANGES = 8,
};

struct stand_in {
    Elf *elf;
    Dwarf *dwarf;
    struct text info, abbreviations, names;
};

struct dwp {
    struct elf_file *file;
    VEC(struct elf_file *) packages;
    VEC(struct stand_in) stand_ins;
};

/* The header of a skeleton unit. */
struct skeleton {
    Dwarf_Die *die;
    uint64_t id;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
};

struct part {
    const char *name;
    struct span bytes;
};

struct dwp *dwp_open(struct elf_file *file, bool on_host)
{
    struct dwp *dwp = NEW(struct dwp);
    dwp->file = file;
    SCOPED(strings) struct strings paths = {0};
    debug_package_paths(file, on_host, &paths);
    VEC_EACH(path, &paths) {
        struct elf_file *package;
        if (succeeded(elf_file_open_path(OWN_ROOT, *path, &package)))
            VEC_PUSH(&dwp->packages, package);
    }
    return dwp;
}

static void stand_in_guard(struct stand_in *stand_in)
{
    dwarf_end(stand_in->dwarf);
    elf_end(stand_in->elf);
    text_guard(&stand_in->info);
    text_guard(&stand_in->abbreviations);
    text_guard(&stand_in->names);
}

void dwp_close(struct dwp *dwp)
{
    if (!dwp)
        return;
    VEC_EACH(stand_in, &dwp->stand_ins)
        stand_in_guard(stand_in);
    VEC_EACH(package, &dwp->packages)
        elf_file_close(*package);
    VEC_FREE(&dwp->stand_ins);
    VEC_FREE(&dwp->packages);
    free(dwp);
}

/* ---- The index ---- */

/* The cells of one unit. Each cursor has a 32-bit word for each column. */
struct index_row {
    struct cursor columns, offsets, sizes;
};

static uint64_t cell(struct cursor table, uint64_t index, unsigned size)
{
    cursor_seek(&table, index * size);
    return cursor_uint(&table, size);
}

static bool find_row(struct elf_file *package, uint64_t id, struct index_row *found)
{
    struct cursor index = elf_cursor(package, elf_named_bytes(package, ".debug_cu_index"));
    bool known = cell(index, 0, 4) == 2 || cell(index, 0, 2) == 5;
    cursor_u32(&index);
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    if (!known || columns > MAX_COLUMNS)
        return false;
    struct cursor ids = cursor_split(&index, slots * 8), rows = cursor_split(&index, slots * 4);
    found->columns = cursor_split(&index, columns * 4);
    struct cursor offsets = cursor_split(&index, units * columns * 4);
    struct cursor sizes = cursor_split(&index, units * columns * 4);
    for (uint64_t i = 0; i < slots && !index.failed; i++) {
        uint64_t slot = (id + i * (id >> 32 | 1)) & (slots - 1), row = cell(rows, slot, 4);
        if (!row || row > units)
            return false;
        if (cell(ids, slot, 8) != id)
            continue;
        cursor_seek(&offsets, (row - 1) * columns * 4);
        cursor_seek(&sizes, (row - 1) * columns * 4);
        found->offsets = offsets;
        found->sizes = sizes;
        return true;
    }
    return false;
}

/* A unit's share of a section; empty if it has none. */
static struct part share_of(struct elf_file *package, struct index_row row, enum column wanted,
                            const char *name)
{
    while (cursor_left(&row.columns)) {
        uint32_t offset = cursor_u32(&row.offsets), size = cursor_u32(&row.sizes);
        if (cursor_u32(&row.columns) != wanted)
            continue;
        struct cursor section = elf_cursor(package, elf_named_bytes(package, name));
        cursor_seek(&section, offset);
        return (struct part){name, cursor_bytes(&section, size)};
    }
    return (struct part){.name = name};
}

/* ---- Making ELF files ---- */

static void add_number(struct text *out, const struct elf_file *file, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++)
        text_add_char(out, (char)(value >> 8 * (file->big_endian ? size - 1 - i : i)));
}

static void add_string(struct text *out, const char *string)
{
    text_append(out, string, strlen(string) + 1);
}

static struct span span_of(const struct text *text)
{
    return (struct span){(const uint8_t *)text->data, text->length};
}

static Elf_Scn *add_section(Elf *elf, size_t name, uint32_t type, struct span bytes)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data ||
        !gelf_update_shdr(section, &(GElf_Shdr){.sh_name = (uint32_t)name, .sh_type = type}))
        return NULL;
    data->d_buf = (void *)bytes.data;
    data->d_size = bytes.size;
    data->d_align = 1;
    return section;
}

/* Gives a new file the parts that are not empty, and the class and byte order of `like`. The file
 * borrows the parts' bytes, and `names`, which must start empty. */
static bool compose(Elf *elf, const struct elf_file *like, const struct part *parts, size_t count,
                    struct text *names)
{
    if (!gelf_newehdr(elf, like->header.e_ident[EI_CLASS]))
        return false;
    add_string(names, "");
    for (size_t i = 0; i < count; i++) {
        if (parts[i].bytes.size && !add_section(elf, names->length, SHT_PROGBITS, parts[i].bytes))
            return false;
        add_string(names, parts[i].name);
    }
    Elf_Scn *table = add_section(elf, 0, SHT_STRTAB, span_of(names));
    GElf_Ehdr header = {.e_type = ET_REL,
                        .e_machine = like->header.e_machine,
                        .e_version = EV_CURRENT,
                        .e_shstrndx = (uint16_t)elf_ndxscn(table)};
    memcpy(header.e_ident, like->header.e_ident, EI_NIDENT);
    return table && gelf_update_ehdr(elf, &header) && elf_update(elf, ELF_C_NULL) >= 0;
}

/* ---- The .dwo file ---- */

/* All units share the package's strings. Copies those that one unit uses, and gives their new
 * offsets. False if they are corrupt. */
static bool copy_strings(struct elf_file *package, const struct skeleton *skeleton,
                         struct span old_offsets, struct text *offsets, struct text *strings)
{
    struct span all = elf_named_bytes(package, ".debug_str.dwo");
    struct cursor old = elf_cursor(package, old_offsets);
    unsigned size = skeleton->offset_size;
    if (skeleton->version >= 5 && old_offsets.size) {
        size = cell(old, 0, 4) == LONG_FORMAT ? 8 : 4;
        struct span header = cursor_bytes(&old, (uint64_t)2 * size);
        if (old.failed)
            return false;
        text_append(offsets, (const char *)header.data, header.size);
    }
    while (cursor_left(&old)) {
        const char *string = span_string(all, cursor_uint(&old, size));
        /* A unit lists each string once. The margin is for strings that share their ends. */
        if (!string || strings->length > 4 * all.size)
            return false;
        add_number(offsets, package, strings->length, size);
        add_string(strings, string);
    }
    return !old.failed;
}

static bool write_dwo(int fd, struct elf_file *package, struct index_row row,
                      const struct skeleton *skeleton)
{
    SCOPED(text) struct text offsets = {0}, strings = {0}, names = {0};
    struct part old = share_of(package, row, COLUMN_STRING_OFFSETS, ".debug_str_offsets.dwo");
    if (!copy_strings(package, skeleton, old.bytes, &offsets, &strings))
        return false;
    const struct part parts[] = {
        share_of(package, row, COLUMN_INFO, ".debug_info.dwo"),
        share_of(package, row, COLUMN_ABBREVIATIONS, ".debug_abbrev.dwo"),
        share_of(package, row, COLUMN_LINES, ".debug_line.dwo"),
        share_of(package, row, COLUMN_LOCATIONS,
                 skeleton->version >= 5 ? ".debug_loclists.dwo" : ".debug_loc.dwo"),
        share_of(package, row, COLUMN_RANGES, ".debug_rnglists.dwo"),
        {old.name, span_of(&offsets)},
        {".debug_str.dwo", span_of(&strings)},
    };
    Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
    bool written = compose(elf, package, parts, ARRAY_SIZE(parts), &names) &&
                   elf_update(elf, ELF_C_WRITE) >= 0;
    elf_end(elf);
    return written;
}

/* ---- The stand-in ---- */

/* Takes names and forms below 2^14, and writes each as a ULEB128 of two bytes. */
static void declare(struct stand_in *stand_in, unsigned name, unsigned form)
{
    const uint8_t bytes[] = {name | 0x80, name >> 7, form | 0x80, form >> 7};
    text_append(&stand_in->abbreviations, (const char *)bytes, sizeof(bytes));
}

/* Appends the attributes through which a split unit depends on its skeleton. */
static void add_attributes(struct stand_in *stand_in, struct text *die, const struct elf_file *file,
                           const struct skeleton *skeleton, int dwo)
{
    static const unsigned bases[] = {DW_AT_addr_base, DW_AT_GNU_addr_base, DW_AT_rnglists_base,
                                     DW_AT_GNU_ranges_base};
    declare(stand_in, skeleton->version >= 5 ? DW_AT_dwo_name : DW_AT_GNU_dwo_name, DW_FORM_string);
    text_printf(die, "/proc/self/fd/%d%c", dwo, 0);
    declare(stand_in, DW_AT_GNU_dwo_id, DW_FORM_data8);
    add_number(die, file, skeleton->id, 8);
    Dwarf_Addr base_address;
    if (!dwarf_lowpc(skeleton->die, &base_address)) {
        declare(stand_in, DW_AT_low_pc, DW_FORM_addr);
        add_number(die, file, base_address, skeleton->address_size);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bases); i++) {
        Dwarf_Attribute attribute;
        Dwarf_Word offset;
        if (dwarf_formudata(dwarf_attr(skeleton->die, bases[i], &attribute), &offset))
            continue;
        declare(stand_in, bases[i], DW_FORM_sec_offset);
        add_number(die, file, offset, 4);
    }
}

/* Writes a unit of one DIE, in 32-bit DWARF of the skeleton's version. */
static void write_unit(struct stand_in *stand_in, const struct elf_file *file,
                       const struct skeleton *skeleton, int dwo)
{
    const char code = 1;
    SCOPED(text) struct text unit = {0};
    add_number(&unit, file, skeleton->version, 2);
    if (skeleton->version >= 5) {
        add_number(&unit, file, DW_UT_skeleton, 1);
        add_number(&unit, file, skeleton->address_size, 1);
        add_number(&unit, file, 0, 4);
        add_number(&unit, file, skeleton->id, 8);
    } else {
        add_number(&unit, file, 0, 4);
        add_number(&unit, file, skeleton->address_size, 1);
    }
    text_add_char(&unit, code);
    text_append(&stand_in->abbreviations, (char[]){code, DW_TAG_compile_unit, DW_CHILDREN_no}, 3);
    add_attributes(stand_in, &unit, file, skeleton, dwo);
    add_number(&stand_in->abbreviations, file, 0, 3); /* ends the attributes, and the table */
    add_number(&stand_in->info, file, unit.length, 4);
    text_append(&stand_in->info, unit.data, unit.length);
}

static bool open_stand_in(struct stand_in *stand_in, struct elf_file *file, int dwo,
                          Dwarf_Die *root)
{
    const struct part parts[] = {
        {".debug_info", span_of(&stand_in->info)},
        {".debug_abbrev", span_of(&stand_in->abbreviations)},
        {".debug_addr", elf_named_bytes(file, ".debug_addr")},
        {".debug_ranges", elf_named_bytes(file, ".debug_ranges")},
        {".debug_rnglists", elf_named_bytes(file, ".debug_rnglists")},
    };
    /* libelf wants a descriptor even for a file that is never written. */
    stand_in->elf = elf_begin(dwo, ELF_C_WRITE, NULL);
    if (!compose(stand_in->elf, file, parts, ARRAY_SIZE(parts), &stand_in->names) ||
        elf_cntl(stand_in->elf, ELF_C_FDDONE))
        return false;
    stand_in->dwarf = dwarf_begin_elf(stand_in->elf, DWARF_C_READ, NULL);
    Dwarf_CU *unit;
    return !dwarf_get_units(stand_in->dwarf, NULL, &unit, NULL, NULL, NULL, root) && root->cu;
}

bool dwp_find_unit(struct dwp *dwp, Dwarf_Die *skeleton, Dwarf_Die *root)
{
    struct skeleton header = {.die = skeleton};
    if (dwarf_cu_info(skeleton->cu, &header.version, NULL, NULL, NULL, &header.id,
                      &header.address_size, &header.offset_size))
        return false;
    VEC_EACH(package, &dwp->packages) {
        struct index_row row;
        if (!find_row(*package, header.id, &row))
            continue;
        /* libdw maps the file, so the descriptor need not last. */
        SCOPED(fd) int dwo = memfd_create("stacktap-dwo", MFD_CLOEXEC);
        if (dwo < 0 || !write_dwo(dwo, *package, row, &header))
            continue;
        struct stand_in stand_in = {0};
        Dwarf_Die found = {0};
        write_unit(&stand_in, dwp->file, &header, dwo);
        if (open_stand_in(&stand_in, dwp->file, dwo, &found)) {
            VEC_PUSH(&dwp->stand_ins, stand_in);
            *root = found;
            return true;
        }
        stand_in_guard(&stand_in);
    }
    return false;
}
