#include "symbol/symbolizer.h"

#include <dwarf.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/thread.h"
#include "object/debug_search.h"
#include "object/debuginfod.h"
#include "object/elf_tables.h"
#include "symbol/demangle.h"
#include "symbol/elf_symbols.h"
#include "symbol/fallback.h"
#include "symbol/go.h"
#include "symbol/perf_map.h"
#include "symbol/units.h"

#define MAX_CACHED_NAMINGS ((size_t)1 << 17)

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

struct symbolizer {
    struct object *object;
    enum symbolizer_depth depth;
    unsigned started; /* a bit for each part */

    struct elf_file *program, *separate, *minidebug, *shared;
    struct candidates passed_over;
    const char *shared_name;
    const struct section *section; /* the object's, in a relocatable debug file */
    uint64_t bias;                 /* the file's address minus the frame's */

    struct symbols own_symbols;
    const struct symbols *symbols;
    struct units *units;
    struct go_table *go;
    struct perf_map *jit;

    /* After a download failed. What was read without the file may be in use, so a later success
     * goes to another symbolizer, which then names the addresses. */
    bool download_failed;
    uint64_t retry_time;
    struct symbolizer *successor;

    /* By address: [0] for return addresses and [1] for exact ones. Each keeps the most recently
     * used, and goes with the symbolizer. */
    struct cache results[2];
    /* By the address of the mangled name, which is in one of the files: so they bound its size. */
    struct map demangled;
};

/* A struct symbolized while it is put together. */
struct draft {
    struct symbolized *symbolized;
    uint64_t address; /* in the file */
    uint64_t inside;  /* the same, or the last byte of the call before it */
    size_t count;
    struct source_frame *frames; /* room for MAX_INLINE_DEPTH */
};

static enum symbolizer_depth default_depth = SYMBOLIZER_FULL;

void symbolizer_set_default_depth(enum symbolizer_depth depth)
{
    default_depth = depth;
}

void symbolized_hold(const struct symbolized *symbolized)
{
    if (symbolized)
        ((struct symbolized *)symbolized)->references++;
}

void symbolized_release(const struct symbolized *symbolized)
{
    if (symbolized && !--((struct symbolized *)symbolized)->references)
        free((struct symbolized *)symbolized);
}

static void release_cached(void *symbolized)
{
    symbolized_release(symbolized);
}

struct symbolizer *symbolizer_open(struct object *object, enum symbolizer_depth depth)
{
    struct symbolizer *symbolizer = NEW(struct symbolizer);
    symbolizer->object = object;
    symbolizer->depth = depth;
    for (size_t i = 0; i < ARRAY_SIZE(symbolizer->results); i++)
        symbolizer->results[i] =
            (struct cache){.limit = MAX_CACHED_NAMINGS, .destroy = release_cached};
    if (object->kind == OBJECT_JIT && object->map_path && !object->recorded)
        symbolizer->jit = perf_map_open(object->root, object->map_path);
    return symbolizer;
}

void symbolizer_close(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    symbolizer_close(symbolizer->successor);
    for (size_t i = 0; i < ARRAY_SIZE(symbolizer->results); i++)
        cache_guard(&symbolizer->results[i]);
    map_clear(&symbolizer->demangled, free);
    perf_map_close(symbolizer->jit);
    go_table_close(symbolizer->go);
    units_close(symbolizer->units);
    symbols_guard(&symbolizer->own_symbols);
    candidates_guard(&symbolizer->passed_over);
    elf_file_close(symbolizer->shared);
    elf_file_close(symbolizer->minidebug);
    elf_file_close(symbolizer->separate);
    elf_file_close(symbolizer->program);
    free(symbolizer);
}

static void close_attached(void *symbolizer)
{
    symbolizer_close(symbolizer);
}

struct symbolizer *symbolizer_of(struct object *object)
{
    ASSERT_THREAD(THREAD_MAIN);
    if (!object->extensions[EXTENSION_SYMBOLIZER].data)
        object_extend(object, EXTENSION_SYMBOLIZER, symbolizer_open(object, default_depth),
                      close_attached);
    return object->extensions[EXTENSION_SYMBOLIZER].data;
}

/* ---- Files ---- */

/* Whether the part has yet to be loaded. Marks it as loaded. */
static bool first_time(struct symbolizer *symbolizer, enum part part)
{
    bool first = !(symbolizer->started & 1U << part);
    symbolizer->started |= 1U << part;
    return first;
}

struct elf_file *symbolizer_program(struct symbolizer *symbolizer)
{
    if (first_time(symbolizer, PART_PROGRAM))
        symbolizer->program = object_open_elf(symbolizer->object);
    return symbolizer->program;
}

static struct debug_search search_for(struct symbolizer *symbolizer)
{
    return (struct debug_search){.object = symbolizer->object,
                                 .program = symbolizer_program(symbolizer),
                                 .download = symbolizer->depth == SYMBOLIZER_FULL,
                                 .passed_over = &symbolizer->passed_over,
                                 .try_again = &symbolizer->download_failed};
}

static void schedule_retry(struct symbolizer *symbolizer)
{
    symbolizer->retry_time = clock_now() + DEBUGINFOD_BACKOFF_SECONDS * SECOND;
}

static bool wants_separate_file(struct symbolizer *symbolizer)
{
    const struct object *object = symbolizer->object;
    if (object->kind == OBJECT_FILE)
        return !symbolizer_program(symbolizer) ||
               !elf_has_contents(symbolizer->program, ".debug_info");
    if (symbolizer->depth == SYMBOLIZER_SYMBOLS && fallback_symbols(object))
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

/* Sets the bias between the object's addresses and the file's. False if the file lacks the module's
 * section. */
static bool find_bias(struct symbolizer *symbolizer, struct elf_file *file)
{
    const struct object *object = symbolizer->object;
    uint64_t text_start;
    if (object->kind == OBJECT_KERNEL) {
        const struct section *text = elf_section(file, ".text");
        if (!find_symbol(file, "_stext", &text_start))
            text_start = text ? text->address : object->anchor;
        symbolizer->bias = text_start - object->anchor;
    } else if (file->header.e_type == ET_REL) {
        symbolizer->section = elf_section(file, object->section ?: ".text");
        symbolizer->bias = symbolizer->section ? symbolizer->section->address : 0;
    }
    return symbolizer->section || object->kind != OBJECT_MODULE;
}

struct elf_file *symbolizer_debug_file(struct symbolizer *symbolizer)
{
    if (first_time(symbolizer, PART_DEBUG_FILE)) {
        struct debug_search search = search_for(symbolizer);
        if (wants_separate_file(symbolizer))
            symbolizer->separate = debug_file_find(&search);
        schedule_retry(symbolizer);
        struct elf_file *file = symbolizer->separate ?: symbolizer->program;
        if (file && !find_bias(symbolizer, file))
            elf_file_close(TAKE(symbolizer->separate));
        if (symbolizer->separate)
            notice_once(NOTICE_DETAIL, "the debug file of %s is %s", symbolizer->object->path,
                        symbolizer->separate->path);
    }
    if (!symbolizer->separate && symbolizer->program &&
        elf_has_contents(symbolizer->program, ".debug_info"))
        return symbolizer->program;
    return symbolizer->separate;
}

const struct candidates *symbolizer_passed_over(struct symbolizer *symbolizer)
{
    symbolizer_debug_file(symbolizer);
    return &symbolizer->passed_over;
}

const char *symbolizer_shared_file(struct symbolizer *symbolizer, struct elf_file **file)
{
    if (first_time(symbolizer, PART_SHARED_FILE) && symbolizer_debug_file(symbolizer)) {
        struct debug_search search = search_for(symbolizer);
        symbolizer->shared = debug_file_find_shared(&search, symbolizer_debug_file(symbolizer),
                                                    &symbolizer->shared_name);
        schedule_retry(symbolizer);
    }
    *file = symbolizer->shared;
    return symbolizer->shared_name;
}

uint64_t symbolizer_frame_address(struct symbolizer *symbolizer, uint64_t file_address)
{
    symbolizer_debug_file(symbolizer);
    return file_address - symbolizer->bias;
}

uint64_t symbolizer_file_address(struct symbolizer *symbolizer, uint64_t frame_address)
{
    symbolizer_debug_file(symbolizer);
    return frame_address + symbolizer->bias;
}

/* ---- Tables ---- */

struct units *symbolizer_units(struct symbolizer *symbolizer)
{
    if (!first_time(symbolizer, PART_UNITS) || symbolizer->depth == SYMBOLIZER_SYMBOLS ||
        !symbolizer_debug_file(symbolizer))
        return symbolizer->units;
    struct elf_file *shared;
    if (symbolizer_shared_file(symbolizer, &shared) && !shared)
        notice_once(NOTICE_WARNING, "%s has no inline frames: its dwz file %s is missing",
                    symbolizer->object->path, symbolizer->shared_name);
    symbolizer->units =
        units_open(symbolizer_debug_file(symbolizer), shared, symbolizer->object->root == OWN_ROOT);
    return symbolizer->units;
}

struct go_table *symbolizer_go_table(struct symbolizer *symbolizer)
{
    if (first_time(symbolizer, PART_GO) && symbolizer_program(symbolizer))
        symbolizer->go = go_table_open(symbolizer->program);
    return symbolizer->go;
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

static void add_program_symbols(struct symbolizer *symbolizer, struct symbols *symbols)
{
    struct elf_file *program = symbolizer->program;
    bool complete = elf_has_contents(program, ".symtab") ||
                    (symbolizer->separate && elf_has_contents(symbolizer->separate, ".symtab"));
    symbols_add_file(symbols, program, symbolizer->separate ? NULL : symbolizer->section);
    if (!complete && (symbolizer->minidebug = elf_open_minidebug(program)))
        symbols_add_file(symbols, symbolizer->minidebug, NULL);
    if (!complete && symbolizer_go_table(symbolizer))
        add_go_functions(symbols, symbolizer->go);
    symbols_add_stubs(symbols, program);
}

const struct symbols *symbolizer_symbols(struct symbolizer *symbolizer)
{
    if (!first_time(symbolizer, PART_SYMBOLS))
        return symbolizer->symbols;
    struct symbols *own = &symbolizer->own_symbols;
    const struct symbols *fallback = fallback_symbols(symbolizer->object);
    symbolizer_debug_file(symbolizer);
    if (symbolizer->separate)
        symbols_add_file(own, symbolizer->separate, symbolizer->section);
    if (symbolizer->program)
        add_program_symbols(symbolizer, own);
    if (!own->count && fallback && !symbolizer->bias)
        return symbolizer->symbols = fallback;
    for (size_t i = 0, count = fallback && !own->count ? fallback->count : 0; i < count; i++) {
        VEC_PUSH(own, fallback->items[i]);
        VEC_LAST(own)->address += symbolizer->bias;
    }
    symbols_sort(own);
    return symbolizer->symbols = own;
}

/* ---- What is missing, and why ---- */

struct error *symbolizer_explain_no_dwarf(struct symbolizer *symbolizer)
{
    const struct elf_file *file = symbolizer_debug_file(symbolizer);
    if (file && file->damaged)
        return error_new("%s is truncated or corrupt", file->path);
    SCOPED(text) struct text text = {0};
    debug_explain(&text, symbolizer->object, &symbolizer->passed_over);
    return error_new("%s", text_string(&text));
}

static void explain_missing_dwarf(struct symbolizer *symbolizer)
{
    const struct elf_file *file = symbolizer_debug_file(symbolizer);
    if (!wants_separate_file(symbolizer) || symbolizer->depth == SYMBOLIZER_SYMBOLS ||
        (file && elf_has_contents(file, ".debug_info")) || (file && file->damaged))
        return;
    enum notice_level level =
        symbolizer->object->kind == OBJECT_KERNEL ? NOTICE_INFO : NOTICE_DETAIL;
    VEC_EACH(candidate, &symbolizer->passed_over)
        if (candidate->exists)
            level = NOTICE_WARNING;
    SCOPED(error) struct error *error = symbolizer_explain_no_dwarf(symbolizer);
    notice_once(level, "%s", error->message);
}

static void report_damage(struct symbolizer *symbolizer)
{
    const struct elf_file *files[] = {symbolizer->program, symbolizer->separate,
                                      symbolizer->shared};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (files[i] && files[i]->damaged && first_time(symbolizer, PART_DAMAGE_REPORT))
            notice_once(NOTICE_WARNING, "%s is truncated or corrupt; some names may be missing",
                        files[i]->path);
}

/* ---- Naming an address ---- */

/* `name` itself if it is not mangled. It must last as long as the symbolizer. */
static const char *demangled_name(struct symbolizer *symbolizer, const char *name)
{
    if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return name;
    if (map_add(&symbolizer->demangled, KEY(name)))
        map_find(&symbolizer->demangled, KEY(name))->value = demangle(name, true);
    return map_get(&symbolizer->demangled, KEY(name)) ?: name;
}

static struct source_frame source_at(const struct line_table *lines, uint64_t file, uint64_t line)
{
    const char *path = file < lines->files.count ? lines->files.items[file] : "";
    return (struct source_frame){.file = *path ? path : NULL, .line = *path ? (unsigned)line : 0};
}

static struct source_frame call_site_source(const struct line_table *lines, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = UINT64_MAX, line = 0;
    dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file);
    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
    return source_at(lines, file, line);
}

/* In C a linkage name is only an assembler label, such as glibc's __GI_strlen. */
static const char *function_name(struct symbolizer *symbolizer, Dwarf_Die *die)
{
    const char *symbol = die_symbol_name(die), *name = demangled_name(symbolizer, symbol);
    return name == symbol && symbol && !starts_with(symbol, "_Z") ? dwarf_diename(die) ?: symbol
                                                                  : name;
}

static void name_from_dwarf(struct symbolizer *symbolizer, struct draft *draft)
{
    struct unit *unit =
        symbolizer_units(symbolizer) ? units_at(symbolizer->units, draft->inside) : NULL;
    if (!unit)
        return;
    const struct line_table *lines = unit_lines(unit);
    const struct line_row *row = line_table_at(lines, draft->inside);
    struct source_frame here =
        row ? source_at(lines, row->file, row->line) : (struct source_frame){0};
    Dwarf_Die functions[MAX_INLINE_DEPTH];
    size_t depth = unit_functions_at(unit, draft->inside, functions);
    bool lacks_names = symbolizer->shared_name && !symbolizer->shared;
    draft->count = 0;
    for (size_t i = depth; i-- > 1;) {
        here.function = function_name(symbolizer, &functions[i]);
        if (!lacks_names)
            draft->frames[draft->count++] = here;
        here = call_site_source(lines, &functions[i]);
    }
    Dwarf_Addr entry;
    if (depth && !draft->symbolized->symbol) {
        here.function = function_name(symbolizer, &functions[0]);
        draft->symbolized->has_offset =
            !dwarf_lowpc(&functions[0], &entry) && entry <= draft->address;
        draft->symbolized->offset = draft->symbolized->has_offset ? draft->address - entry : 0;
    }
    draft->frames[draft->count++] = here;
}

static bool name_from_go(struct symbolizer *symbolizer, struct draft *draft)
{
    const struct go_table *table = symbolizer_go_table(symbolizer);
    if (!table || !draft->symbolized->symbol ||
        (!go_has_inline_trees(table) && symbolizer_units(symbolizer)))
        return false;
    size_t count = go_frames_at(table, draft->inside, draft->frames, MAX_INLINE_DEPTH);
    if (count)
        draft->count = count;
    return count;
}

static void find_file_offset(struct symbolizer *symbolizer, struct draft *draft)
{
    const struct segments *segments =
        symbolizer->object->kind == OBJECT_KERNEL && symbolizer->separate
            ? &symbolizer->separate->segments
            : &symbolizer->object->segments;
    struct symbolized *symbolized = draft->symbolized;
    symbolized->has_file_offset =
        segments_offset_of(segments, draft->inside, &symbolized->file_offset);
    if (symbolized->has_file_offset)
        symbolized->file_offset += draft->address - draft->inside;
}

/* Returns where the name starts. */
static size_t add_name(struct text *names, const char *name)
{
    size_t start = names->length;
    text_add(names, name ?: "");
    text_add_char(names, '\0');
    return start;
}

/* The result gets its own copy of each name, since a perf map or a recording can replace one at any
 * time, and a mapped file can be overwritten. A `transient` symbol is one of the first two. */
static struct symbolized *finish_draft(struct symbolizer *symbolizer, const struct draft *draft,
                                       bool transient)
{
    const char *symbol = draft->symbolized->symbol;
    struct source_frame *outermost = &draft->frames[draft->count - 1];
    SCOPED(heap)
    char *demangled = transient && !outermost->function ? demangle(symbol, true) : NULL;
    if (!outermost->function)
        outermost->function = transient ? demangled ?: symbol : demangled_name(symbolizer, symbol);
    /* The names are read only once, as they may change between two readings. */
    SCOPED(text) struct text names = {0};
    size_t starts[MAX_INLINE_DEPTH];
    add_name(&names, symbol);
    for (size_t i = 0; i < draft->count; i++)
        starts[i] =
            draft->frames[i].function == symbol ? 0 : add_name(&names, draft->frames[i].function);

    size_t frames_size = draft->count * sizeof(*draft->frames);
    struct symbolized *symbolized = xmalloc(sizeof(*symbolized) + frames_size + names.length);
    *symbolized = *draft->symbolized;
    symbolized->count = draft->count;
    symbolized->references = 1;
    memcpy(symbolized->frames, draft->frames, frames_size);
    const char *copy = memcpy(&symbolized->frames[draft->count], names.data, names.length);
    symbolized->symbol = symbol ? copy : NULL;
    for (size_t i = 0; i < draft->count; i++)
        if (draft->frames[i].function)
            symbolized->frames[i].function = copy + starts[i];
    return symbolized;
}

static struct symbolized *make_naming(struct symbolizer *symbolizer, uint64_t address, bool exact,
                                      const struct symbol *jit_symbol)
{
    struct symbolized head = {0};
    struct source_frame frames[MAX_INLINE_DEPTH];
    frames[0] = (struct source_frame){0};
    struct draft draft = {.symbolized = &head,
                          .address = symbolizer_file_address(symbolizer, address),
                          .count = 1,
                          .frames = frames};
    draft.inside = draft.address - !exact;
    head.address = symbolizer->object->kind == OBJECT_KERNEL ? draft.address : address;
    const struct symbol *symbol =
        jit_symbol ?: symbols_at(symbolizer_symbols(symbolizer), draft.inside);
    const struct recorded_symbol *recorded =
        symbol ? NULL : recorded_symbol_at(symbolizer->object, address, exact);
    if (symbol || recorded) {
        head.symbol = symbol ? symbol->name : recorded->symbol;
        head.offset = symbol ? draft.address - symbol->address : recorded->offset;
        head.has_offset = true;
    }
    bool may_have_source = !symbol || symbol->kind != SYMBOL_PLT;
    if (may_have_source && symbolizer->depth == SYMBOLIZER_FULL &&
        !name_from_go(symbolizer, &draft))
        name_from_dwarf(symbolizer, &draft);
    find_file_offset(symbolizer, &draft);
    return finish_draft(symbolizer, &draft, jit_symbol || recorded);
}

/* For an address in a file that no longer has the contents that were mapped. */
static struct symbolized *make_nameless(struct symbolizer *symbolizer, uint64_t address, bool exact)
{
    struct symbolized head = {.address = address};
    struct source_frame frame = {0};
    struct draft draft = {&head, address, address - !exact, 1, &frame};
    find_file_offset(symbolizer, &draft);
    return finish_draft(symbolizer, &draft, false);
}

/* The line that was in force at a moment of a JIT, in its own perf map or else in those that it
 * inherited. `doubtful` tells that the line may have been written after that moment. */
static const struct symbol *listed_at(const struct object *moment, uint64_t address, bool *doubtful)
{
    struct object *jit = moment->parent;
    struct perf_map *map = symbolizer_of(jit)->jit;
    struct perf_map_answer own = {0};
    if (jit->map_fd >= 0)
        perf_map_use_file(map, jit->map_fd);
    struct perf_map_end end = {.size = jit->map_end};
    end.tail_hash = jit->map_end_hash; /* stored before the size, so loaded after it */
    if (end.size)
        own = perf_map_as_of(map, address, &moment->extent, end);
    if (own.unknown)
        return NULL;
    const struct symbol *before = own.certain;
    *doubtful = false;
    if (!before && jit->inherited)
        before = listed_at(jit->inherited, address, doubtful);
    /* A JIT that buffers its writes lists code only after it has run. */
    if (!before || (*doubtful && own.possible)) {
        *doubtful = true;
        return own.possible ?: own.later;
    }
    bool replaced = own.possible && (own.possible->address != before->address ||
                                     strcmp(own.possible->name, before->name) != 0);
    return replaced ? NULL : before;
}

static bool is_moment_of_jit(const struct object *object)
{
    return object->parent && !object->recorded;
}

/* A JIT may have put other code at the address since it was named. */
static bool is_current(const struct symbolized *symbolized, const struct symbol *jit_symbol)
{
    if (!jit_symbol || !symbolized->symbol)
        return !jit_symbol && !symbolized->symbol;
    return symbolized->address - symbolized->offset == jit_symbol->address &&
           !strcmp(symbolized->symbol, jit_symbol->name);
}

/* Grows with each find: a debug file, DWARF in that file, and its dwz file. */
static int debug_coverage(const struct symbolizer *symbolizer)
{
    int coverage = symbolizer->shared != NULL;
    if (symbolizer->separate)
        coverage += 1 + elf_has_contents(symbolizer->separate, ".debug_info");
    return coverage;
}

static void retry_download(struct symbolizer *symbolizer)
{
    SCOPED(symbolizer)
    struct symbolizer *fresh = symbolizer_open(symbolizer->object, symbolizer->depth);
    struct elf_file *shared;
    symbolizer_shared_file(fresh, &shared);
    schedule_retry(symbolizer);
    if (debug_coverage(fresh) > debug_coverage(symbolizer))
        symbolizer->successor = TAKE(fresh);
    else
        symbolizer->download_failed = fresh->download_failed;
}

const struct symbolized *symbolizer_name(struct symbolizer *symbolizer, uint64_t address,
                                         bool exact)
{
    if (symbolizer->download_failed && !symbolizer->successor &&
        clock_now() >= symbolizer->retry_time)
        retry_download(symbolizer);
    if (symbolizer->successor)
        return symbolizer_name(symbolizer->successor, address, exact);
    const struct object *object = symbolizer->object;
    struct symbolized *symbolized = cache_get(&symbolizer->results[exact], KEY(address));
    if (symbolized && !symbolizer->jit && (symbolized->symbol || !is_moment_of_jit(object)))
        return symbolized;
    const struct symbol *jit_symbol = NULL;
    if (is_moment_of_jit(object))
        jit_symbol = listed_at(object, address - !exact, &(bool){false});
    else if (symbolizer->jit)
        jit_symbol = perf_map_at(symbolizer->jit, address - !exact);
    if (symbolized && is_current(symbolized, jit_symbol))
        return symbolized;
    symbolized = NULL;
    if (!object_is_overwritten(object)) {
        if (first_time(symbolizer, PART_EXPLANATION))
            explain_missing_dwarf(symbolizer);
        symbolized = make_naming(symbolizer, address, exact, jit_symbol);
    }
    /* The file may also have been overwritten while it was read. */
    if (!symbolized || object_is_overwritten(object)) {
        symbolized_release(symbolized);
        symbolized = make_nameless(symbolizer, address, exact);
    } else {
        report_damage(symbolizer);
    }
    return cache_put(&symbolizer->results[exact], KEY(address), symbolized, 1);
}
