#include "symbol/symbolizer.h"

#include <dwarf.h>

#include "base/file.h"
#include "base/notice.h"
#include "object/debug_search.h"
#include "object/elf_tables.h"
#include "symbol/demangle.h"
#include "symbol/elf_symbols.h"
#include "symbol/go.h"
#include "symbol/listing.h"
#include "symbol/perf_map.h"
#include "symbol/units.h"

enum part {
    PART_PROGRAM,
    PART_DEBUG_FILE,
    PART_SHARED_FILE,
    PART_SYMBOLS,
    PART_UNITS,
    PART_GO,
    PART_EXPLANATION,
    PART_DAMAGE_REPORT,
};

struct image {
    struct object *object;
    enum image_depth depth;
    unsigned started; /* a bit for each part */

    struct elf_file *program, *separate, *minidebug, *shared;
    struct candidates passed_over;
    const char *shared_name;
    const struct section *section; /* the part of a relocatable debug file that this image is */
    uint64_t bias;                 /* the file's address minus the frame's */

    struct symbols own_symbols;
    const struct symbols *symbols;
    struct units *units;
    struct go_table *go;
    struct perf_map *jit;

    struct map namings;
    struct map demangled; /* by the address of the mangled name */
};

/* A naming while it is put together. */
struct draft {
    struct naming *naming;
    uint64_t address; /* in the file */
    uint64_t inside;  /* the same, or the last byte of the call before it */
    size_t count;
    struct source_frame frames[MAX_INLINE_DEPTH];
};

static enum image_depth default_depth = IMAGE_FULL;

void image_set_default_depth(enum image_depth depth)
{
    default_depth = depth;
}

struct image *image_open(struct object *object, enum image_depth depth)
{
    struct image *image = NEW(struct image);
    image->object = object;
    image->depth = depth;
    if (object->kind == OBJECT_JIT && object->map_path && !object->recorded)
        image->jit = perf_map_open(object->root, object->map_path);
    return image;
}

void image_close(struct image *image)
{
    if (!image)
        return;
    map_clear(&image->namings, free);
    map_clear(&image->demangled, free);
    perf_map_close(image->jit);
    go_table_close(image->go);
    units_close(image->units);
    symbols_guard(&image->own_symbols);
    candidates_guard(&image->passed_over);
    elf_file_close(image->shared);
    elf_file_close(image->minidebug);
    elf_file_close(image->separate);
    elf_file_close(image->program);
    free(image);
}

static void close_attached(void *image)
{
    image_close(image);
}

struct image *image_of(struct object *object)
{
    if (!object->attached[ATTACHED_IMAGE].data)
        object_attach(object, ATTACHED_IMAGE, image_open(object, default_depth), close_attached);
    return object->attached[ATTACHED_IMAGE].data;
}

/* ---- Files ---- */

/* True only the first time. */
static bool start(struct image *image, enum part part)
{
    bool first = !(image->started & 1U << part);
    image->started |= 1U << part;
    return first;
}

struct elf_file *image_program(struct image *image)
{
    if (start(image, PART_PROGRAM))
        image->program = object_open_elf(image->object);
    return image->program;
}

static struct debug_search search_for(struct image *image)
{
    return (struct debug_search){image->object, image_program(image), image->depth == IMAGE_FULL,
                                 &image->passed_over};
}

static bool wants_separate_file(struct image *image)
{
    const struct object *object = image->object;
    if (object->kind == OBJECT_FILE)
        return !image_program(image) || !elf_has_contents(image->program, ".debug_info");
    if (image->depth == IMAGE_SYMBOLS && listed_symbols(object))
        return false;
    return object->kind == OBJECT_KERNEL ||
           (object->kind == OBJECT_MODULE && object->section && *object->section);
}

static bool find_symbol(struct elf_file *file, const char *name, uint64_t *address)
{
    struct elf_symbols table = elf_symbols_of(file, SHT_SYMTAB);
    /* Global symbols come last. */
    for (size_t i = table.count; i--;) {
        struct elf_symbol symbol = elf_symbol_at(&table, i);
        if (!strcmp(symbol.name, name)) {
            *address = symbol.address;
            return true;
        }
    }
    return false;
}

/* Works out where the object's addresses lie in the file. False if they are not in it. */
static bool place_in(struct image *image, struct elf_file *file)
{
    const struct object *object = image->object;
    uint64_t text_start;
    if (object->kind == OBJECT_KERNEL) {
        const struct section *text = elf_section(file, ".text");
        if (!find_symbol(file, "_stext", &text_start))
            text_start = text ? text->address : object->anchor;
        image->bias = text_start - object->anchor;
    } else if (file->header.e_type == ET_REL) {
        image->section = elf_section(file, object->section ?: ".text");
        image->bias = image->section ? image->section->address : 0;
    }
    return image->section || object->kind != OBJECT_MODULE;
}

struct elf_file *image_debug_file(struct image *image)
{
    if (start(image, PART_DEBUG_FILE)) {
        struct debug_search search = search_for(image);
        if (wants_separate_file(image))
            image->separate = debug_file_find(&search);
        struct elf_file *file = image->separate ?: image->program;
        if (file && !place_in(image, file))
            elf_file_close(TAKE(image->separate));
        if (image->separate)
            notice_once(NOTICE_DETAIL, "the debug file of %s is %s", image->object->path,
                        image->separate->path);
    }
    if (!image->separate && image->program && elf_has_contents(image->program, ".debug_info"))
        return image->program;
    return image->separate;
}

const struct candidates *image_passed_over(struct image *image)
{
    image_debug_file(image);
    return &image->passed_over;
}

const char *image_shared_file(struct image *image, struct elf_file **file)
{
    if (start(image, PART_SHARED_FILE) && image_debug_file(image)) {
        struct debug_search search = search_for(image);
        image->shared =
            debug_file_find_shared(&search, image_debug_file(image), &image->shared_name);
    }
    *file = image->shared;
    return image->shared_name;
}

uint64_t image_frame_address(struct image *image, uint64_t file_address)
{
    image_debug_file(image);
    return file_address - image->bias;
}

uint64_t image_file_address(struct image *image, uint64_t frame_address)
{
    image_debug_file(image);
    return frame_address + image->bias;
}

/* ---- Tables ---- */

struct units *image_units(struct image *image)
{
    if (!start(image, PART_UNITS) || image->depth == IMAGE_SYMBOLS || !image_debug_file(image))
        return image->units;
    struct elf_file *shared;
    if (image_shared_file(image, &shared) && !shared)
        notice_once(NOTICE_WARNING, "%s has no inline frames: its dwz file %s is missing",
                    image->object->path, image->shared_name);
    image->units = units_open(image_debug_file(image), shared, image->object->root == OWN_ROOT);
    return image->units;
}

struct go_table *image_go_table(struct image *image)
{
    if (start(image, PART_GO) && image_program(image))
        image->go = go_table_open(image->program);
    return image->go;
}

static void add_go_functions(struct symbols *symbols, const struct go_table *table)
{
    struct go_function function;
    for (size_t i = 0; i < go_function_count(table); i++) {
        if (!go_function_get(table, i, &function))
            continue;
        /* The table's own extents include the padding after each function. */
        struct go_sizes code = go_sizes_of(table, &function);
        while (code.end < function.end && go_sizes_next(&code))
            continue;
        uint64_t end =
            code.end > function.start && code.end < function.end ? code.end : function.end;
        VEC_PUSH(symbols, (struct symbol){.address = function.start,
                                          .size = end - function.start,
                                          .name = function.name,
                                          .global = true});
    }
}

static void add_program_symbols(struct image *image, struct symbols *symbols)
{
    struct elf_file *program = image->program;
    bool complete = elf_has_contents(program, ".symtab") ||
                    (image->separate && elf_has_contents(image->separate, ".symtab"));
    symbols_add_file(symbols, program, image->separate ? NULL : image->section);
    if (!complete && (image->minidebug = elf_open_minidebug(program)))
        symbols_add_file(symbols, image->minidebug, NULL);
    if (!complete && image_go_table(image))
        add_go_functions(symbols, image->go);
    symbols_add_stubs(symbols, program);
}

const struct symbols *image_symbols(struct image *image)
{
    if (!start(image, PART_SYMBOLS))
        return image->symbols;
    struct symbols *own = &image->own_symbols;
    const struct symbols *listed = listed_symbols(image->object);
    image_debug_file(image);
    if (image->separate)
        symbols_add_file(own, image->separate, image->section);
    if (image->program)
        add_program_symbols(image, own);
    if (!own->count && listed && !image->bias)
        return image->symbols = listed;
    for (size_t i = 0, count = listed && !own->count ? listed->count : 0; i < count; i++) {
        VEC_PUSH(own, listed->items[i]);
        VEC_LAST(own)->address += image->bias;
    }
    symbols_sort(own);
    return image->symbols = own;
}

/* ---- What is missing, and why ---- */

struct error *image_explain_no_dwarf(struct image *image)
{
    const struct elf_file *file = image_debug_file(image);
    if (file && file->damaged)
        return error_new("%s is truncated or corrupt", file->path);
    SCOPED(text) struct text text = {0};
    debug_explain(&text, image->object, &image->passed_over);
    return error_new("%s", text_string(&text));
}

static void explain_missing_dwarf(struct image *image)
{
    const struct elf_file *file = image_debug_file(image);
    if (!wants_separate_file(image) || image->depth == IMAGE_SYMBOLS ||
        (file && elf_has_contents(file, ".debug_info")) || (file && file->damaged))
        return;
    enum notice_level level = image->object->kind == OBJECT_KERNEL ? NOTICE_INFO : NOTICE_DETAIL;
    VEC_EACH(candidate, &image->passed_over)
        if (candidate->exists)
            level = NOTICE_WARNING;
    SCOPED(error) struct error *error = image_explain_no_dwarf(image);
    notice_once(level, "%s", error->message);
}

static void report_damage(struct image *image)
{
    const struct elf_file *files[] = {image->program, image->separate, image->shared};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (files[i] && files[i]->damaged && start(image, PART_DAMAGE_REPORT))
            notice_once(NOTICE_WARNING, "%s is truncated or corrupt; some names may be missing",
                        files[i]->path);
}

/* ---- Naming an address ---- */

/* `name` must last as long as the image. */
static const char *readable(struct image *image, const char *name)
{
    if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return name;
    if (map_add(&image->demangled, KEY(name)))
        map_find(&image->demangled, KEY(name))->value = demangle(name, true);
    return map_get(&image->demangled, KEY(name)) ?: name;
}

static struct source_frame position(const struct line_table *lines, uint64_t file, uint64_t line)
{
    const char *path = file < lines->files.count ? lines->files.items[file] : "";
    return (struct source_frame){.file = *path ? path : NULL, .line = *path ? (unsigned)line : 0};
}

static struct source_frame call_position(const struct line_table *lines, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = UINT64_MAX, line = 0;
    dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file);
    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
    return position(lines, file, line);
}

/* In C a linkage name is only an assembler label, such as glibc's __GI_strlen. */
static const char *function_name(struct image *image, Dwarf_Die *die)
{
    const char *symbol = die_symbol_name(die), *name = readable(image, symbol);
    return name == symbol && symbol && !starts_with(symbol, "_Z") ? dwarf_diename(die) ?: symbol
                                                                  : name;
}

static void name_from_dwarf(struct image *image, struct draft *draft)
{
    struct unit *unit = image_units(image) ? units_at(image->units, draft->inside) : NULL;
    if (!unit)
        return;
    const struct line_table *lines = unit_lines(unit);
    const struct line_row *row = line_table_at(lines, draft->inside);
    struct source_frame here =
        row ? position(lines, row->file, row->line) : (struct source_frame){0};
    Dwarf_Die functions[MAX_INLINE_DEPTH];
    size_t depth = unit_functions_at(unit, draft->inside, functions);
    bool lacks_names = image->shared_name && !image->shared;
    draft->count = 0;
    for (size_t i = depth; i-- > 1;) {
        here.function = function_name(image, &functions[i]);
        if (!lacks_names)
            draft->frames[draft->count++] = here;
        here = call_position(lines, &functions[i]);
    }
    Dwarf_Addr entry;
    if (depth && !draft->naming->symbol) {
        here.function = function_name(image, &functions[0]);
        draft->naming->has_offset = !dwarf_lowpc(&functions[0], &entry) && entry <= draft->address;
        draft->naming->offset = draft->naming->has_offset ? draft->address - entry : 0;
    }
    draft->frames[draft->count++] = here;
}

static bool name_from_go(struct image *image, struct draft *draft)
{
    const struct go_table *table = image_go_table(image);
    if (!table || !draft->naming->symbol || (!go_has_inline_trees(table) && image_units(image)))
        return false;
    size_t count = go_frames_at(table, draft->inside, draft->frames, ARRAY_SIZE(draft->frames));
    draft->count = count ?: 1;
    return count;
}

static void find_file_offset(struct image *image, struct draft *draft)
{
    const struct segments *segments = image->object->kind == OBJECT_KERNEL && image->separate
                                          ? &image->separate->segments
                                          : &image->object->segments;
    struct naming *naming = draft->naming;
    naming->has_file_offset = segments_offset_of(segments, draft->inside, &naming->file_offset);
    if (naming->has_file_offset)
        naming->file_offset += draft->address - draft->inside;
}

static struct naming *make_naming(struct image *image, uint64_t address, bool exact,
                                  const struct symbol *symbol)
{
    struct naming head = {0};
    struct draft draft = {
        .naming = &head, .address = image_file_address(image, address), .count = 1};
    draft.inside = draft.address - !exact;
    head.address = image->object->kind == OBJECT_KERNEL ? draft.address : address;
    symbol = symbol ?: symbols_at(image_symbols(image), draft.inside);
    const struct note *note = symbol ? NULL : listed_note(image->object, address, exact);
    if (symbol || note) {
        head.symbol = symbol
                          ? symbol->name
                          : symbols_keep(&image->own_symbols, note->symbol, strlen(note->symbol));
        head.offset = symbol ? draft.address - symbol->address : note->offset;
        head.has_offset = true;
    }
    bool may_have_source = !symbol || symbol->kind != SYMBOL_PLT;
    if (may_have_source && image->depth == IMAGE_FULL && !name_from_go(image, &draft))
        name_from_dwarf(image, &draft);
    struct source_frame *physical = &draft.frames[draft.count - 1];
    physical->function = physical->function ?: readable(image, head.symbol);
    find_file_offset(image, &draft);

    head.count = draft.count;
    struct naming *naming = xcalloc(1, sizeof(head) + head.count * sizeof(*physical));
    *naming = head;
    memcpy(naming->frames, draft.frames, head.count * sizeof(*physical));
    return naming;
}

const struct naming *image_name(struct image *image, uint64_t address, bool exact)
{
    /* A JIT may put other code at an address, so its symbol is part of the key. */
    const struct symbol *symbol = image->jit ? perf_map_at(image->jit, address - !exact) : NULL;
    uint64_t key[] = {address, exact, (uintptr_t)symbol};
    struct map_entry *entry = map_entry(&image->namings, key, sizeof(key));
    if (entry->value)
        return entry->value;
    if (start(image, PART_EXPLANATION))
        explain_missing_dwarf(image);
    entry->value = make_naming(image, address, exact, symbol);
    report_damage(image);
    return entry->value;
}
