/* Three levels, each built when an address first falls into it: the ranges of the units, from their
 * root DIEs; the ranges of one unit's functions; and the inlined calls of one function.
 */
#include "symbol/units.h"

#include <dwarf.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/notice.h"
#include "base/thread.h"
#include "object/elf_tables.h"
#include "symbol/dwp.h"
#include "symbol/lines.h"

#define MAX_NESTING 256
#define MAX_RANGES_OF_DIE (1 << 20)
#define NO_PARENT UINT32_MAX

struct range {
    uint64_t start, end;
    size_t owner; /* an index into whatever these are the ranges of */
};

struct ranges {
    VEC_FIELDS(struct range);
};

/* An inlined call. Here and below, a DIE is kept as its position, at a quarter of the size. */
struct call {
    void *die;
    uint32_t parent;
};

struct inline_tree {
    VEC(struct call) calls;
    struct ranges ranges; /* in the order of the DIEs, so callers come first */
};

struct function {
    void *die;
    struct inline_tree *tree;
};

enum reach {
    REACH_NOTHING,
    REACH_USUAL, /* the top of the unit, and namespaces */
    REACH_ALL,   /* also inside types and other functions */
};

struct unit {
    struct units *units;
    Dwarf_Die skeleton, root;
    Dwarf_Off offset; /* of the skeleton */
    bool split, has_ranges, has_files, has_rows;
    enum reach reach;
    struct line_table lines;
    VEC(struct function) functions;
    struct ranges ranges;
};

struct units {
    struct elf_file *file;
    Dwarf *dwarf, *shared;
    struct dwp *packages; /* NULL until a split unit is opened */
    bool on_host, listed, indexed, gaps_indexed;
    struct line_source source;
    VEC(struct unit) all;
    struct ranges ranges;
    struct ranges gap_ranges; /* for addresses that no root DIE claims */
};

/* ---- Opening ---- */

static Dwarf *begin_dwarf(struct elf_file *file)
{
    VEC_EACH(section, &file->sections) {
        if (starts_with(section->name, ".debug_") || starts_with(section->name, ".zdebug_")) {
            elf_section_bytes(file, section);
        } else if (!strcmp(section->name, ".gnu_debugaltlink")) {
            /* Hidden from libdw, which would open whatever it names. */
            elf_hide_section(section);
        }
    }
    elf_relocate_debug_sections(file);
    return dwarf_begin_elf(file->handle, DWARF_C_READ, NULL);
}

static void find_code_bounds(const struct elf_file *file, struct line_source *source)
{
    source->code_start = UINT64_MAX;
    VEC_EACH(section, &file->sections) {
        if (!(section->header.sh_flags & SHF_EXECINSTR))
            continue;
        source->code_start = MIN(source->code_start, section->address);
        source->code_end = MAX(source->code_end, section->address + section->header.sh_size);
    }
}

struct units *units_open(struct elf_file *file, struct elf_file *shared, bool on_host)
{
    ASSERT_MAY_WAIT();
    if (!elf_has_contents(file, ".debug_info"))
        return NULL;
    Dwarf *dwarf = begin_dwarf(file);
    if (!dwarf) {
        file->damaged = true;
        return NULL;
    }
    struct units *units = NEW(struct units);
    *units = (struct units){.file = file,
                            .dwarf = dwarf,
                            .shared = shared ? begin_dwarf(shared) : NULL,
                            .on_host = on_host,
                            .source = {.programs = elf_named_bytes(file, ".debug_line"),
                                       .strings = elf_named_bytes(file, ".debug_str"),
                                       .line_strings = elf_named_bytes(file, ".debug_line_str"),
                                       .big_endian = file->big_endian}};
    if (units->shared)
        dwarf_setalt(dwarf, units->shared);
    find_code_bounds(file, &units->source);
    return units;
}

static void forget_functions(struct unit *unit)
{
    VEC_EACH(function, &unit->functions) {
        if (!function->tree)
            continue;
        VEC_FREE(&function->tree->calls);
        VEC_FREE(&function->tree->ranges);
        free(function->tree);
    }
    VEC_FREE(&unit->functions);
    VEC_FREE(&unit->ranges);
}

void units_close(struct units *units)
{
    if (!units)
        return;
    VEC_EACH(unit, &units->all) {
        forget_functions(unit);
        line_table_guard(&unit->lines);
    }
    VEC_FREE(&units->all);
    VEC_FREE(&units->ranges);
    VEC_FREE(&units->gap_ranges);
    line_source_guard(&units->source);
    dwp_close(units->packages);
    dwarf_end(units->dwarf);
    dwarf_end(units->shared);
    free(units);
}

/* ---- Ranges ---- */

/* Leaves out the code that the linker discarded, whose address is 0 or a tombstone. */
static bool add_range(const struct units *units, struct ranges *ranges, struct range range)
{
    bool kept = range.start < range.end && range.start >= units->source.code_start &&
                range.start < units->source.code_end;
    if (kept)
        VEC_PUSH(ranges, range);
    return kept;
}

static bool add_ranges(struct units *units, struct ranges *ranges, Dwarf_Die *die, size_t owner)
{
    size_t before = ranges->count;
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    for (size_t i = 0; i < MAX_RANGES_OF_DIE; i++) {
        if ((next = dwarf_ranges(die, next, &base, &start, &end)) <= 0)
            break;
        add_range(units, ranges, (struct range){start, end, owner});
    }
    return ranges->count > before;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->owner, b->owner);
}

/* Where ranges overlap, the one that starts first keeps the address. */
static void sort_ranges(struct ranges *ranges)
{
    VEC_SORT(ranges, compare_ranges);
    size_t kept = 0;
    VEC_EACH(range, ranges) {
        if (kept)
            range->start = MAX(range->start, ranges->items[kept - 1].end);
        if (range->start < range->end)
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

static const struct range *range_at(const struct ranges *ranges, uint64_t address)
{
    size_t count = VEC_UPPER_BOUND(ranges, start, address);
    return count && address < ranges->items[count - 1].end ? &ranges->items[count - 1] : NULL;
}

/* ---- Units ---- */

size_t units_count(struct units *units)
{
    if (!units)
        return 0;
    if (units->listed)
        return units->all.count;
    units->listed = true;
    Dwarf_CU *handle = NULL;
    Dwarf_Die root;
    uint8_t type;
    int status;
    while (!(status = dwarf_get_units(units->dwarf, handle, &handle, NULL, &type, &root, NULL))) {
        if (type == DW_UT_compile || type == DW_UT_partial || type == DW_UT_skeleton)
            VEC_PUSH(&units->all, (struct unit){.units = units,
                                                .skeleton = root,
                                                .root = root,
                                                .offset = dwarf_dieoffset(&root),
                                                .split = type == DW_UT_skeleton});
        else if (type != DW_UT_type)
            units->file->damaged = true;
    }
    if (status < 0 || !units->all.count)
        units->file->damaged = true;
    return units->all.count;
}

struct unit *units_get(struct units *units, size_t index)
{
    return index < units_count(units) ? &units->all.items[index] : NULL;
}

static void add_aranges(struct units *units)
{
    Dwarf_Aranges *table;
    size_t count;
    if (dwarf_getaranges(units->dwarf, &table, &count))
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word length;
        Dwarf_Off offset;
        if (dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &length, &offset))
            continue;
        size_t after = VEC_UPPER_BOUND(&units->all, offset, offset);
        if (after && units->all.items[after - 1].offset == offset &&
            add_range(units, &units->gap_ranges, (struct range){start, start + length, after - 1}))
            units->all.items[after - 1].has_ranges = true;
    }
}

static void add_sequences(struct units *units, size_t index)
{
    const struct line_row *first = NULL;
    VEC_EACH(row, &unit_lines(&units->all.items[index])->rows) {
        first = first ?: row;
        if (row->ends_sequence) {
            add_range(units, &units->gap_ranges,
                      (struct range){first->address, row->address, index});
            first = NULL;
        }
    }
}

/* A root DIE need not say which code its unit covers; those of GCC 3 do not. Then .debug_aranges
 * does, or else the unit's line table. A partial unit only borrows another's line table. */
static void index_gaps(struct units *units)
{
    units->gaps_indexed = true;
    add_aranges(units);
    for (size_t i = 0; i < units->all.count; i++) {
        struct unit *unit = &units->all.items[i];
        if (!unit->has_ranges && dwarf_tag(&unit->skeleton) != DW_TAG_partial_unit)
            add_sequences(units, i);
    }
    sort_ranges(&units->gap_ranges);
}

static void index_roots(struct units *units)
{
    units->indexed = true;
    for (size_t i = 0; i < units_count(units); i++) {
        struct unit *unit = &units->all.items[i];
        if (dwarf_tag(&unit->skeleton) == DW_TAG_invalid)
            units->file->damaged = true;
        else
            unit->has_ranges = add_ranges(units, &units->ranges, &unit->skeleton, i);
    }
    sort_ranges(&units->ranges);
}

struct unit *units_at(struct units *units, uint64_t address)
{
    if (!units || address < units->source.code_start || address >= units->source.code_end)
        return NULL;
    if (!units->indexed)
        index_roots(units);
    const struct range *range = range_at(&units->ranges, address);
    if (!range && !units->gaps_indexed)
        index_gaps(units);
    range = range ?: range_at(&units->gap_ranges, address);
    return range ? &units->all.items[range->owner] : NULL;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* Opening a FIFO or a device could block, or worse. */
static bool is_file_or_absent(const char *directory, const char *middle, const char *name)
{
    SCOPED(heap)
    char *path = *name == '/'     ? xstrdup(name)
                 : *middle == '/' ? xformat("%s/%s", middle, name)
                                  : xformat("%s/%s/%s", directory, middle, name);
    struct stat status;
    return stat(path, &status) ? errno == ENOENT || errno == ENOTDIR : S_ISREG(status.st_mode);
}

/* libdw looks for a package and for the .dwo file beside the program, and where it was compiled. */
static bool may_open_split(struct unit *unit, const char *name)
{
    SCOPED(heap) char *program = file_link("/proc/self/fd/%d", unit->units->file->fd);
    if (!unit->units->on_host || !program)
        return false;
    SCOPED(heap) char *home = path_directory(program), *package = xformat("%s.dwp", program);
    return is_file_or_absent(home, "", package) && is_file_or_absent(home, "", name) &&
           is_file_or_absent(home, string_of(&unit->skeleton, DW_AT_comp_dir) ?: "", name);
}

static void open_split(struct unit *unit)
{
    const char *name = string_of(&unit->skeleton, DW_AT_dwo_name)
                           ?: string_of(&unit->skeleton, DW_AT_GNU_dwo_name);
    struct units *units = unit->units;
    if (!name)
        return;
    if (!units->packages)
        units->packages = dwp_open(units->file, units->on_host);
    Dwarf_Die root = {0};
    if (!dwp_find_unit(units->packages, &unit->skeleton, &root) && may_open_split(unit, name))
        dwarf_cu_info(unit->skeleton.cu, NULL, NULL, NULL, &root, NULL, NULL, NULL);
    if (root.cu) {
        /* A .dwo file needs no dwz file. Setting one keeps libdw from opening any by name. */
        dwarf_setalt(dwarf_cu_getdwarf(root.cu), units->dwarf);
        unit->root = root;
    } else {
        notice_once(NOTICE_WARNING,
                    "%s has no inline frames from %s, which is missing, out of reach or from "
                    "another build, and is in no sound .dwp package",
                    units->file->path, name);
    }
}

Dwarf_Die *unit_root(struct unit *unit)
{
    if (unit->split) {
        unit->split = false;
        open_split(unit);
    }
    return &unit->root;
}

static const struct line_table *read_lines(struct unit *unit, bool with_rows)
{
    struct line_request request = {.directory = string_of(&unit->skeleton, DW_AT_comp_dir),
                                   .name = string_of(&unit->skeleton, DW_AT_name),
                                   .with_rows = with_rows};
    Dwarf_Attribute attribute;
    if (!dwarf_formudata(dwarf_attr(&unit->skeleton, DW_AT_stmt_list, &attribute),
                         &request.offset) &&
        !line_table_read(&unit->units->source, &request, &unit->lines))
        unit->units->file->damaged = true;
    unit->has_files = true;
    unit->has_rows = with_rows;
    return &unit->lines;
}

const struct line_table *unit_lines(struct unit *unit)
{
    return unit->has_rows ? &unit->lines : read_lines(unit, true);
}

const struct line_table *unit_files(struct unit *unit)
{
    return unit->has_files ? &unit->lines : read_lines(unit, false);
}

/* ---- Functions and inlined calls ---- */

struct walk {
    struct unit *unit;
    struct inline_tree *tree;
    const void *last; /* corrupt sibling links must not lead to a DIE twice */
    unsigned depth;
    void (*visit)(struct walk *walk, Dwarf_Die *die, uint32_t parent);
};

static void walk_children(struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
    Dwarf_Die child;
    int status = walk->depth < MAX_NESTING ? dwarf_child(die, &child) : 1;
    walk->depth++;
    for (; !status && (uintptr_t)child.addr > (uintptr_t)walk->last;
         status = dwarf_siblingof(&child, &child)) {
        walk->last = child.addr;
        walk->visit(walk, &child, parent);
    }
    walk->depth--;
    if (status <= 0)
        walk->unit->units->file->damaged = true;
}

static void visit_for_functions(struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
    struct unit *unit = walk->unit;
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_subprogram &&
        (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)) &&
        add_ranges(unit->units, &unit->ranges, die, unit->functions.count))
        VEC_PUSH(&unit->functions, (struct function){.die = die->addr});
    if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
        (unit->reach == REACH_ALL && tag != DW_TAG_enumeration_type))
        walk_children(walk, die, parent);
}

static void visit_for_calls(struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
    struct inline_tree *tree = walk->tree;
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_inlined_subroutine) {
        add_ranges(walk->unit->units, &tree->ranges, die, tree->calls.count);
        VEC_PUSH(&tree->calls, (struct call){die->addr, parent});
        walk_children(walk, die, (uint32_t)tree->calls.count - 1);
    } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
               tag == DW_TAG_catch_block) {
        walk_children(walk, die, parent);
    }
}

static struct function *function_at(struct unit *unit, uint64_t address)
{
    const struct range *range;
    while (!(range = range_at(&unit->ranges, address)) && unit->reach != REACH_ALL) {
        forget_functions(unit);
        unit->reach++;
        walk_children(&(struct walk){.unit = unit, .visit = visit_for_functions}, unit_root(unit),
                      NO_PARENT);
        sort_ranges(&unit->ranges);
    }
    return range ? &unit->functions.items[range->owner] : NULL;
}

static Dwarf_Die die_at(const struct unit *unit, void *position)
{
    return (Dwarf_Die){.addr = position, .cu = unit->root.cu};
}

static uint32_t innermost_call(const struct inline_tree *tree, uint64_t address)
{
    for (size_t i = tree->ranges.count; i--;) {
        const struct range *range = &tree->ranges.items[i];
        if (address >= range->start && address < range->end)
            return (uint32_t)range->owner;
    }
    return NO_PARENT;
}

size_t unit_functions_at(struct unit *unit, uint64_t address, Dwarf_Die functions[MAX_INLINE_DEPTH])
{
    struct function *function = function_at(unit, address);
    if (!function)
        return 0;
    functions[0] = die_at(unit, function->die);
    if (!function->tree) {
        function->tree = NEW(struct inline_tree);
        walk_children(
            &(struct walk){.unit = unit, .tree = function->tree, .visit = visit_for_calls},
            &functions[0], NO_PARENT);
    }
    const struct call *calls = function->tree->calls.items;
    uint32_t innermost = innermost_call(function->tree, address);
    size_t count = 1;
    for (uint32_t call = innermost; call != NO_PARENT; call = calls[call].parent)
        count++;
    size_t depth = count;
    for (uint32_t call = innermost; call != NO_PARENT; call = calls[call].parent)
        if (--depth < MAX_INLINE_DEPTH)
            functions[depth] = die_at(unit, calls[call].die);
    return MIN(count, MAX_INLINE_DEPTH);
}

const char *die_symbol_name(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    Dwarf_Attribute attribute;
    for (size_t i = 0; !name && i < ARRAY_SIZE(names); i++)
        name = dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));
    return name;
}
