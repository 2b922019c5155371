#include "symbol/lines.h"

#include <dwarf.h>
#include <limits.h>

#include "base/file.h"

#define MAX_FILES (1U << 20)

struct header {
    struct line_source *source;
    const struct line_request *request;
    unsigned version, offset_size;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    bool is_statement;
    struct span operand_counts;
    struct cursor paths, program;
};

struct directories {
    VEC_FIELDS(const char *);
};

static bool read_header(struct header *header)
{
    struct cursor section = cursor_over(header->source->programs, header->source->big_endian);
    cursor_seek(&section, header->request->offset);
    uint64_t length = cursor_u32(&section);
    header->offset_size = length == UINT32_MAX ? 8 : 4;
    struct cursor unit =
        cursor_split(&section, length == UINT32_MAX ? cursor_uint(&section, 8) : length);
    header->version = (unsigned)cursor_uint(&unit, 2);
    if (header->version >= 5)
        cursor_bytes(&unit, 2); /* the sizes of an address and of a segment selector */
    struct cursor fields = cursor_split(&unit, cursor_uint(&unit, header->offset_size));
    header->instruction_size = cursor_u8(&fields);
    if (header->version >= 4)
        cursor_u8(&fields); /* operations in an instruction, for VLIW machines */
    header->is_statement = cursor_u8(&fields);
    header->line_base = (int8_t)cursor_u8(&fields);
    header->line_range = cursor_u8(&fields);
    header->opcode_base = cursor_u8(&fields);
    header->operand_counts = cursor_bytes(&fields, header->opcode_base - 1U);
    header->paths = fields;
    header->program = unit;
    return !fields.failed && header->version >= 2 && header->version <= 5 && header->line_range;
}

/* ---- Files ---- */

static void join(struct text *path, const char *part)
{
    if (!part || !*part)
        return;
    if (*part == '/')
        path->length = 0;
    else if (path->length)
        text_add_char(path, '/');
    text_append(path, part, strnlen(part, PATH_MAX));
}

/* Directory 0 is the unit's own, and the others count from it. */
static void add_file(struct header *header, const struct directories *directories,
                     uint64_t directory, const char *name, struct strings *files)
{
    SCOPED(text) struct text path = {0};
    if (name && *name) {
        join(&path, directories->count ? directories->items[0] : NULL);
        if (directory && directory < directories->count)
            join(&path, directories->items[directory]);
        join(&path, name);
    }
    text_string(&path);
    path_normalize(path.data);
    struct map_entry *entry = map_entry(&header->source->paths, STRING_KEY(path.data));
    if (!entry->value)
        entry->value = xstrdup(path.data);
    VEC_PUSH(files, entry->value);
}

static void read_old_paths(struct header *header, struct strings *files)
{
    struct cursor *paths = &header->paths;
    SCOPED(vec) struct directories directories = {0};
    VEC_PUSH(&directories, header->request->directory);
    for (const char *name; *(name = cursor_string(paths));)
        VEC_PUSH(&directories, name);
    add_file(header, &directories, 0, header->request->name, files);
    for (const char *name; files->count < MAX_FILES && *(name = cursor_string(paths));) {
        add_file(header, &directories, cursor_uleb(paths), name, files);
        cursor_uleb(paths); /* time */
        cursor_uleb(paths); /* size */
    }
}

struct field {
    const char *string;
    uint64_t number;
};

static struct field read_field(struct header *header, uint64_t form)
{
    struct cursor *paths = &header->paths;
    const struct line_source *source = header->source;
    switch (form) {
    case DW_FORM_string:
        return (struct field){.string = cursor_string(paths)};
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        return (struct field){
            .string = span_string(form == DW_FORM_strp ? source->strings : source->line_strings,
                                  cursor_uint(paths, header->offset_size))};
    case DW_FORM_udata:
        return (struct field){.number = cursor_uleb(paths)};
    case DW_FORM_data1:
        return (struct field){.number = cursor_u8(paths)};
    case DW_FORM_data2:
        return (struct field){.number = cursor_uint(paths, 2)};
    case DW_FORM_data4:
        return (struct field){.number = cursor_u32(paths)};
    case DW_FORM_data8:
        return (struct field){.number = cursor_uint(paths, 8)};
    case DW_FORM_data16:
        cursor_bytes(paths, 16);
        break;
    case DW_FORM_block:
        cursor_counted(paths);
        break;
    default:
        cursor_fail(paths);
    }
    return (struct field){0};
}

/* One of DWARF 5's two lists, which describe their own format: directories if `files` is NULL. */
static void read_path_list(struct header *header, struct directories *directories,
                           struct strings *files)
{
    struct cursor *paths = &header->paths;
    struct {
        uint64_t meaning, form;
    } format[UINT8_MAX];
    uint8_t field_count = cursor_u8(paths);
    for (unsigned i = 0; i < field_count; i++) {
        format[i].meaning = cursor_uleb(paths);
        format[i].form = cursor_uleb(paths);
    }
    uint64_t count = cursor_uleb(paths);
    if (count > MAX_FILES || (count && !field_count))
        cursor_fail(paths);
    while (count-- && !paths->failed) {
        struct field entry = {0};
        for (unsigned i = 0; i < field_count; i++) {
            struct field field = read_field(header, format[i].form);
            if (format[i].meaning == DW_LNCT_path)
                entry.string = field.string;
            else if (format[i].meaning == DW_LNCT_directory_index)
                entry.number = field.number;
        }
        if (files)
            add_file(header, directories, entry.number, entry.string, files);
        else
            VEC_PUSH(directories, entry.string);
    }
}

static void read_paths(struct header *header, struct strings *files)
{
    SCOPED(vec) struct directories directories = {0};
    if (header->version < 5) {
        read_old_paths(header, files);
        return;
    }
    read_path_list(header, &directories, NULL);
    if (directories.count && (!directories.items[0] || !*directories.items[0]))
        directories.items[0] = header->request->directory;
    read_path_list(header, &directories, files);
}

/* ---- Rows ---- */

struct sequence {
    uint64_t start;
    size_t first, count;
};

struct machine {
    const struct header *header;
    struct line_row row;
    VEC(struct line_row) rows;
    VEC(struct sequence) sequences;
    size_t first; /* of the rows of the open sequence */
    bool disordered;
};

static void start_sequence(struct machine *machine)
{
    machine->row =
        (struct line_row){.line = 1, .file = 1, .is_statement = machine->header->is_statement};
    machine->first = machine->rows.count;
    machine->disordered = false;
}

static void emit_row(struct machine *machine)
{
    if (machine->rows.count > machine->first &&
        machine->row.address < VEC_LAST(&machine->rows)->address)
        machine->disordered = true;
    VEC_PUSH(&machine->rows, machine->row);
}

static void end_sequence(struct machine *machine)
{
    const struct line_source *source = machine->header->source;
    machine->row.ends_sequence = true;
    emit_row(machine);
    uint64_t start = machine->rows.items[machine->first].address;
    if (!machine->disordered && start >= source->code_start && start < source->code_end &&
        start < machine->row.address)
        VEC_PUSH(&machine->sequences,
                 (struct sequence){start, machine->first, machine->rows.count - machine->first});
    else
        machine->rows.count = machine->first;
    start_sequence(machine);
}

static void run_extended(struct machine *machine, struct cursor *program)
{
    struct cursor operands = cursor_split(program, cursor_uleb(program));
    uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (opcode == DW_LNE_set_address)
        machine->row.address = cursor_uint(&operands, cursor_left(&operands));
}

static void run_standard(struct machine *machine, struct cursor *program, uint8_t opcode)
{
    const struct header *header = machine->header;
    struct line_row *row = &machine->row;
    switch (opcode) {
    case DW_LNS_copy:
        emit_row(machine);
        break;
    case DW_LNS_advance_pc:
        row->address += cursor_uleb(program) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb(program);
        break;
    case DW_LNS_set_file: {
        uint64_t file = cursor_uleb(program);
        row->file = file < MAX_FILES ? file : MAX_FILES;
        break;
    }
    case DW_LNS_negate_stmt:
        row->is_statement = !row->is_statement;
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((UINT8_MAX - header->opcode_base) / header->line_range) *
                        header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_uint(program, 2);
        break;
    default:
        for (unsigned i = 0; i < header->operand_counts.data[opcode - 1]; i++)
            cursor_uleb(program);
    }
}

static void run_program(struct machine *machine, struct cursor *program)
{
    const struct header *header = machine->header;
    start_sequence(machine);
    while (cursor_left(program)) {
        uint8_t opcode = cursor_u8(program);
        if (opcode >= header->opcode_base) {
            unsigned step = opcode - header->opcode_base;
            machine->row.address +=
                (uint64_t)(step / header->line_range) * header->instruction_size;
            machine->row.line += (uint32_t)header->line_base + step % header->line_range;
            emit_row(machine);
        } else if (opcode) {
            run_standard(machine, program, opcode);
        } else {
            run_extended(machine, program);
        }
    }
}

static int compare_sequences(const void *left, const void *right)
{
    const struct sequence *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first, b->first);
}

static void read_rows(struct header *header, struct line_table *table)
{
    struct machine machine = {.header = header};
    run_program(&machine, &header->program);
    VEC_SORT(&machine.sequences, compare_sequences);
    VEC_RESERVE(&table->rows, machine.rows.count);
    VEC_EACH(sequence, &machine.sequences) {
        /* Functions that the linker folded into one have a sequence each. */
        if (table->rows.count && sequence->start < VEC_LAST(&table->rows)->address)
            continue;
        memcpy(table->rows.items + table->rows.count, machine.rows.items + sequence->first,
               sequence->count * sizeof(struct line_row));
        table->rows.count += sequence->count;
    }
    VEC_FREE(&machine.rows);
    VEC_FREE(&machine.sequences);
}

bool line_table_read(struct line_source *source, const struct line_request *request,
                     struct line_table *table)
{
    struct header header = {.source = source, .request = request};
    if (!read_header(&header))
        return false;
    if (!table->files.count)
        read_paths(&header, &table->files);
    if (request->with_rows && !table->rows.count)
        read_rows(&header, table);
    return !header.paths.failed && !header.program.failed;
}

const struct line_row *line_table_at(const struct line_table *table, uint64_t address)
{
    size_t count = VEC_UPPER_BOUND(&table->rows, address, address);
    const struct line_row *row = count ? &table->rows.items[count - 1] : NULL;
    return row && !row->ends_sequence ? row : NULL;
}

void line_table_guard(struct line_table *table)
{
    VEC_FREE(&table->rows);
    VEC_FREE(&table->files);
}

void line_source_guard(struct line_source *source)
{
    map_clear(&source->paths, free);
}
