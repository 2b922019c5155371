/* Finding DIEs by name. There is no index, so every unit that may hold the name is walked. */
#include <dwarf.h>

#include "base/text.h"
#include "probe/locate/dies.h"

#define MAX_DEPTH 256
/* A name that is no longer than an offset is kept in its DIE. */
#define SHORT_NAME 8

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) ? otherwise
                                                                                  : number;
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    bool flag;
    return !dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) && flag;
}

static Dwarf_Die follow(Dwarf_Die *die, bool to_declaration)
{
    Dwarf_Die origin = *die;
    Dwarf_Attribute attribute;
    for (int i = 0; i < 16; i++)
        if ((!dwarf_attr(&origin, DW_AT_abstract_origin, &attribute) &&
             !(to_declaration && dwarf_attr(&origin, DW_AT_specification, &attribute))) ||
            !dwarf_formref_die(&attribute, &origin))
            break;
    return origin;
}

Dwarf_Die die_origin(Dwarf_Die *die)
{
    return follow(die, false);
}

bool die_entry(Dwarf_Die *die, uint64_t *address)
{
    Dwarf_Addr base, start, end;
    if (!dwarf_entrypc(die, address))
        return true;
    if (dwarf_ranges(die, 0, &base, &start, &end) <= 0)
        return false;
    *address = start + die_number(die, DW_AT_entry_pc, 0);
    return true;
}

const char *die_file(struct binary *binary, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &index))
        return NULL;
    struct units *units = symbolizer_units(binary->symbolizer);
    uint64_t address;
    struct unit *unit = die_entry(die, &address) ? units_at(units, address) : NULL;
    for (size_t i = 0; (!unit || unit_root(unit)->cu != attribute.cu) && i <= units_count(units);
         i++)
        unit = units_get(units, i);
    if (!unit)
        return dwarf_decl_file(die);
    const struct line_table *table = unit_files(unit);
    return index < table->files.count ? table->files.items[index] : NULL;
}

static bool is_named_scope(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_module;
}

static bool is_c(Dwarf_Die *root)
{
    int language = dwarf_srclang(root);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

char *die_qualified_name(Dwarf_Die *die)
{
    Dwarf_Die declaration = follow(die, true), scope;
    const char *name = dwarf_diename(die);
    if (!name || !dwarf_diecu(&declaration, &scope, NULL, NULL) || is_c(&scope))
        return xstrdup_or_null(name);
    /* The child that holds a DIE is the last one that starts before it. */
    struct text text = {0};
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        Dwarf_Die holder = {0};
        CHILD_DIES(child, &scope) {
            if (child.addr > declaration.addr)
                break;
            holder = child;
        }
        if (!holder.addr || holder.addr == declaration.addr)
            break;
        scope = holder;
        if (is_named_scope(dwarf_tag(&scope)) && dwarf_diename(&scope))
            text_printf(&text, "%s::", dwarf_diename(&scope));
    }
    text_add(&text, name);
    return text_take(&text);
}

/* ---- Passing over units ----
 *
 * gcc writes a C unit that needs no other, and names things by their offset in .debug_str. Such a
 * unit cannot hold a name unless its bytes hold that offset, which is far quicker to rule out.
 */
struct unit_filter {
    const char *name;
    struct span info;
    bool usable;
    struct numbers offsets;    /* several, since the name may be the tail of longer strings */
    uint8_t halves[65536 / 8]; /* the low halves of those */
};

static void unit_filter_guard(struct unit_filter *filter)
{
    VEC_FREE(&filter->offsets);
}

static void unit_filter_start(struct unit_filter *filter, struct binary *binary)
{
    struct elf_file *file = symbolizer_debug_file(binary->symbolizer), *shared;
    struct span strings = elf_named_bytes(file, ".debug_str");
    struct units *units = symbolizer_units(binary->symbolizer);
    if (symbolizer_shared_file(binary->symbolizer, &shared) ||
        file->big_endian != HOST_BIG_ENDIAN || !strings.size || strings.size > UINT32_MAX ||
        units_count(units) < 2)
        return;
    for (size_t i = 0; i < units_count(units); i++)
        if (dwarf_tag(unit_root(units_get(units, i))) == DW_TAG_partial_unit)
            return;
    size_t size = strlen(filter->name) + 1;
    const uint8_t *end = strings.data + strings.size;
    for (const uint8_t *at = strings.data;
         (at = memmem(at, (size_t)(end - at), filter->name, size)); at += size) {
        uint16_t half = (uint16_t)(at - strings.data);
        VEC_PUSH(&filter->offsets, (uint64_t)(at - strings.data));
        filter->halves[half / 8] |= 1 << half % 8;
    }
    filter->info = elf_named_bytes(file, ".debug_info");
    filter->usable = true;
}

typedef uint8_t lanes __attribute__((vector_size(16)));

static inline lanes lanes_at(const uint8_t *bytes)
{
    lanes loaded;
    memcpy(&loaded, bytes, sizeof(loaded));
    return loaded;
}

/* memmem is several times slower for a needle this short. */
static bool holds_offset(struct span bytes, uint32_t offset)
{
    uint8_t wanted[4];
    memcpy(wanted, &offset, sizeof(wanted));
    const size_t stride = 256;
    const lanes second = (lanes){0} + wanted[1], third = (lanes){0} + wanted[2];
    size_t at = 0;
    for (; at + stride + 3 <= bytes.size; at += stride) {
        lanes hits = {0};
#pragma GCC unroll 16
        for (size_t i = 0; i < stride; i += sizeof(lanes))
            hits |= (lanes)((lanes_at(bytes.data + at + i + 1) == second) &
                            (lanes_at(bytes.data + at + i + 2) == third));
        uint64_t words[2];
        memcpy(words, &hits, sizeof(words));
        if ((words[0] | words[1]) && memmem(bytes.data + at, stride + 3, wanted, sizeof(wanted)))
            return true;
    }
    return memmem(bytes.data + at, bytes.size - at, wanted, sizeof(wanted));
}

static bool holds_any_offset(const struct unit_filter *filter, struct span bytes)
{
    if (filter->offsets.count <= 8) {
        VEC_EACH(offset, &filter->offsets)
            if (holds_offset(bytes, (uint32_t)*offset))
                return true;
        return false;
    }
    for (size_t at = 0; at + 4 <= bytes.size; at++) {
        uint32_t word;
        memcpy(&word, bytes.data + at, sizeof(word));
        if ((filter->halves[(uint16_t)word / 8] >> word % 8 & 1) &&
            numbers_contain(&filter->offsets, word))
            return true;
    }
    return false;
}

static bool unit_filter_passes(const struct unit_filter *filter, Dwarf_Die *root)
{
    Dwarf_Attribute attribute;
    Dwarf_Off start = dwarf_dieoffset(root) - dwarf_cuoffset(root), end;
    if (!filter->usable || !is_c(root) || !dwarf_attr(root, DW_AT_producer, &attribute) ||
        dwarf_whatform(&attribute) != DW_FORM_strp ||
        !starts_with(dwarf_formstring(&attribute) ?: "", "GNU C") ||
        dwarf_next_unit(dwarf_cu_getdwarf(root->cu), start, &end, NULL, NULL, NULL, NULL, NULL,
                        NULL, NULL) ||
        end > filter->info.size || start >= end)
        return true;
    struct span bytes = {filter->info.data + start, end - start};
    size_t size = strlen(filter->name) + 1;
    return holds_any_offset(filter, bytes) ||
           (size <= SHORT_NAME && memmem(bytes.data, bytes.size, filter->name, size));
}

/* ---- Walks ---- */

struct walk {
    const char *name, *qualified;
    size_t length;
    int tag;
    bool in_c; /* where a structure holds no definition */
    struct dies *found;
    const struct binary *user; /* NULL for the kernel */
};

/* The DIE of a template's instance has its arguments in its name. */
static bool has_name(const struct walk *walk, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name && !strncmp(name, walk->name, walk->length) &&
           (!name[walk->length] || name[walk->length] == '<');
}

static bool has_code(Dwarf_Die *die)
{
    return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

static void walk_functions(const struct walk *walk, Dwarf_Die *parent, unsigned depth)
{
    CHILD_DIES(child, parent) {
        int tag = dwarf_tag(&child);
        bool is_body =
            (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && has_code(&child);
        uint64_t entry;
        /* What is inlined in a function that the linker dropped may seem to lie in another. */
        if (is_body && tag == DW_TAG_subprogram && walk->user &&
            !(die_entry(&child, &entry) && binary_has_code(walk->user, entry)))
            continue;
        if (is_body && has_name(walk, &child))
            VEC_PUSH(walk->found, child);
        bool may_hold = is_body || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                        tag == DW_TAG_catch_block || (is_named_scope(tag) && !walk->in_c);
        if (may_hold && depth < MAX_DEPTH)
            walk_functions(walk, &child, depth + 1);
    }
}

void dies_of_function(struct binary *binary, const char *name, struct dies *found)
{
    struct units *units = symbolizer_units(binary->symbolizer);
    if (!units || !*name)
        return;
    SCOPED(unit_filter) struct unit_filter filter = {.name = name};
    struct walk walk = {.name = name,
                        .length = strlen(name),
                        .found = found,
                        .user = binary->kernel ? NULL : binary};
    unit_filter_start(&filter, binary);
    for (size_t i = 0; i < units_count(units); i++) {
        Dwarf_Die *root = unit_root(units_get(units, i));
        walk.in_c = is_c(root);
        if (unit_filter_passes(&filter, root))
            walk_functions(&walk, root, 0);
    }
}

static bool is_definition(const struct walk *walk, Dwarf_Die *die, int tag)
{
    if (walk->tag == DW_TAG_structure_type ? !is_named_scope(tag) || tag == DW_TAG_namespace
                                           : tag != walk->tag)
        return false;
    if (!has_name(walk, die) || (tag == DW_TAG_variable ? !dwarf_hasattr(die, DW_AT_location) &&
                                                              !dwarf_hasattr(die, DW_AT_const_value)
                                                        : dwarf_hasattr(die, DW_AT_declaration)))
        return false;
    if (tag == DW_TAG_enumerator || (tag == DW_TAG_variable && walk->name == walk->qualified))
        return true;
    SCOPED(heap) char *qualified = die_qualified_name(die);
    return !strcmp(qualified, walk->qualified);
}

static bool walk_definitions(const struct walk *walk, Dwarf_Die *parent, unsigned depth,
                             Dwarf_Die *found)
{
    CHILD_DIES(child, parent) {
        int tag = dwarf_tag(&child);
        if (is_definition(walk, &child, tag)) {
            *found = child;
            return true;
        }
        bool may_hold = (is_named_scope(tag) && !walk->in_c) ||
                        (tag == DW_TAG_enumeration_type && walk->tag == DW_TAG_enumerator);
        if (may_hold && depth < MAX_DEPTH && walk_definitions(walk, &child, depth + 1, found))
            return true;
    }
    return false;
}

static bool search_units(struct binary *binary, struct walk *walk, Dwarf_Die *found)
{
    struct units *units = symbolizer_units(binary->symbolizer);
    SCOPED(unit_filter) struct unit_filter filter = {.name = walk->name};
    unit_filter_start(&filter, binary);
    for (size_t i = 0; i < units_count(units); i++) {
        Dwarf_Die *root = unit_root(units_get(units, i));
        walk->in_c = is_c(root);
        if (unit_filter_passes(&filter, root) && walk_definitions(walk, root, 0, found))
            return true;
    }
    return false;
}

bool dies_find_definition(struct binary *binary, Dwarf_Die *near, int tag, const char *name,
                          Dwarf_Die *found)
{
    if (!name || !symbolizer_units(binary->symbolizer))
        return false;
    struct walk walk = {.name = name, .qualified = name, .tag = tag};
    for (const char *at = name; *at && *at != '<'; at++)
        if (starts_with(at, "::"))
            walk.name = at + 2;
    walk.length = strlen(walk.name);
    Dwarf_Die root;
    if (near && dwarf_diecu(near, &root, NULL, NULL) && walk_definitions(&walk, &root, 0, found))
        return true;
    /* Each site of a glob asks for the same names. */
    SCOPED(heap) char *key = xformat("%d %s", tag, name);
    if (map_add(&binary->definitions, STRING_KEY(key)) && search_units(binary, &walk, &root))
        map_find(&binary->definitions, STRING_KEY(key))->value = xmemdup(&root, sizeof(root));
    const Dwarf_Die *known = map_get(&binary->definitions, STRING_KEY(key));
    if (known)
        *found = *known;
    return known;
}
