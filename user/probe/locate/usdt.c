/* USDT markers: a nop in the code, and a note that says where its arguments are. */
#include "base/glob.h"
#include "probe/compile/scope.h"
#include "probe/locate/code.h"

#define NT_STAPSDT 3
#define MAX_ARGUMENTS 12

struct marker {
    uint64_t address, semaphore;
    const char *provider, *name, *arguments;
};

static struct cursor notes_of(struct binary *binary)
{
    struct elf_file *file = symbolizer_program(binary->symbolizer);
    return elf_cursor(file, elf_named_bytes(file, ".note.stapsdt"));
}

static bool next_marker(struct binary *binary, struct cursor *notes, struct marker *marker)
{
    struct elf_file *file = symbolizer_program(binary->symbolizer);
    const struct section *base = elf_section(file, ".stapsdt.base");
    for (struct elf_note note; elf_next_note(notes, &note);) {
        struct cursor fields = elf_cursor(file, note.contents);
        marker->address = cursor_uint(&fields, 8);
        uint64_t linked_base = cursor_uint(&fields, 8);
        marker->semaphore = cursor_uint(&fields, 8);
        marker->provider = cursor_string(&fields);
        marker->name = cursor_string(&fields);
        marker->arguments = cursor_string(&fields);
        /* prelink moves a file without changing its notes. */
        uint64_t moved = base && linked_base ? base->address - linked_base : 0;
        marker->address += moved;
        marker->semaphore += marker->semaphore ? moved : 0;
        if (note.type == NT_STAPSDT && !strcmp(note.owner, "stapsdt") && !fields.failed)
            return true;
    }
    return false;
}

void usdt_find_points(struct binary *binary, const struct probe *probe, struct points *points)
{
    struct cursor notes = notes_of(binary);
    struct instruction instruction;
    for (struct marker marker; next_marker(binary, &notes, &marker);) {
        if (!glob_matches(probe->group, marker.provider) ||
            !glob_matches(probe->function, marker.name) ||
            !binary_has_code(binary, marker.address) ||
            !code_decode(binary, marker.address, &instruction) || !instruction.padding)
            continue;
        SCOPED(heap) char *name = xformat("%s:%s", marker.provider, marker.name);
        struct point *point = points_add(points, binary, marker.address, name);
        if (!point)
            continue;
        point->marker_arguments = marker.arguments;
        point->optional = glob_has_wildcard(probe->place);
        if (marker.semaphore)
            segments_offset_of(&binary->object->segments, marker.semaphore, &point->semaphore);
    }
}

struct error *usdt_explain_none(struct binary *binary, const struct probe *probe)
{
    struct cursor notes = notes_of(binary);
    SCOPED(strings) struct strings names = {0};
    SCOPED(text) struct text list = {0};
    for (struct marker marker; next_marker(binary, &notes, &marker);)
        VEC_PUSH(&names, xformat("%s:%s", marker.provider, marker.name));
    if (!names.count)
        return error_new("%s has no USDT markers", binary->name);
    strings_sort_unique(&names);
    for (size_t i = 0; i < names.count && i <= 40; i++)
        text_add_listed(&list, " ", i < 40 ? names.items[i] : "...");
    return error_hint(
        error_new("%s has no marker %s:%s", binary->name, probe->group, probe->function),
        "markers: %s", text_string(&list));
}

static void add_to(struct fragment *sum, struct fragment addend)
{
    bool is_first = !sum->count;
    fragment_append(sum, &addend);
    if (!is_first)
        fragment_add(sum, (struct op){.code = OP_ADD});
}

static struct fragment operand_code(const struct scope *scope, const struct operand *operand)
{
    struct fragment code = {0};
    if (operand->base != NO_REGISTER)
        add_to(&code, fragment_register(scope->arch, operand->base));
    if (operand->shift)
        fragment_add(&code, (struct op){OP_BITS, 0, 8, 0, operand->shift});
    if (operand->index != NO_REGISTER) {
        struct fragment scaled = fragment_register(scope->arch, operand->index);
        fragment_add(&scaled, fragment_constant(operand->scale).ops[0]);
        fragment_add(&scaled, (struct op){.code = OP_MULTIPLY});
        add_to(&code, scaled);
    }
    if (*operand->symbol) {
        struct binary *binary = scope->point->binary;
        const struct symbol *symbol = binary_symbol(binary, operand->symbol, SYMBOL_DATA);
        add_to(&code, symbol ? scope_address(scope, binary, symbol->address)
                             : fragment_failure(VALUE_UNAVAILABLE));
    }
    if (!code.count)
        code = fragment_constant(0);
    fragment_offset(&code, operand->constant);
    return code;
}

/* "-4@%edi": the size, negative if it is signed, with an f if it is floating. */
static void add_argument(struct scope *scope, char *text)
{
    char *end;
    long size = strtol(text, &end, 10);
    bool is_float = *end == 'f', has_size = end[is_float] == '@';
    if (!has_size ||
        (size != 1 && size != 2 && size != 4 && size != -1 && size != -2 && size != -4))
        size = has_size && size < 0 ? -8 : 8;
    struct operand operand = {.base = NO_REGISTER, .index = NO_REGISTER};
    bool parsed =
        scope->arch->parse_operand(scope->arch, has_size ? end + is_float + 1 : text, &operand);
    struct fragment code =
        parsed ? operand_code(scope, &operand) : fragment_failure(VALUE_UNAVAILABLE);
    SCOPED(heap) char *name = xformat("arg%zu", scope->variables.count);
    struct type *type = is_float ? type_float(scope->types, (uint64_t)labs(size))
                                 : type_integer(scope->types, (uint64_t)labs(size), size < 0);
    location_set(&scope_add(scope, name, true)->location, type, &code, operand.memory);
}

void usdt_add_arguments(struct scope *scope)
{
    SCOPED(heap) char *copy = xstrdup(scope->point->marker_arguments);
    scope->has_parameters = true;
    scope->result = type_void(scope->types);
    for (char *at = copy; *(at += strspn(at, " ")) && scope->variables.count < MAX_ARGUMENTS;) {
        char *start = at;
        /* There may be a space in "[sp, 12]". */
        for (bool inside = false; *at && (inside || *at != ' '); at++)
            inside = *at == '[' || (inside && *at != ']');
        if (*at)
            *at++ = '\0';
        add_argument(scope, start);
    }
}
