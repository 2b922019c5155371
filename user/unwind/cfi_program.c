#include "unwind/cfi_program.h"

#include <dwarf.h>

#define MAX_REMEMBERED 16
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c

struct run {
    const struct cfi_section *section;
    const struct cie *cie;
    struct cursor program;
    uint64_t location;
    struct row row;
    struct row *remembered;
    size_t depth;
};

static uint64_t pointer_value(struct cursor *cursor, uint8_t format)
{
    switch (format) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_uint(cursor, 8);
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb(cursor);
    case DW_EH_PE_udata2:
        return cursor_uint(cursor, 2);
    case DW_EH_PE_udata4:
        return cursor_uint(cursor, 4);
    case DW_EH_PE_sdata2:
        return (uint64_t)cursor_int(cursor, 2);
    case DW_EH_PE_sdata4:
        return (uint64_t)cursor_int(cursor, 4);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t cfi_pointer(const struct cfi_section *section, struct cursor *cursor, uint8_t encoding)
{
    uint64_t here = section->address + cursor->at +
                    ((uintptr_t)cursor->span.data - (uintptr_t)section->bytes.span.data);
    switch (encoding & 0x70) {
    case DW_EH_PE_absptr:
        return pointer_value(cursor, encoding & 15);
    case DW_EH_PE_pcrel:
        return here + pointer_value(cursor, encoding & 15);
    case DW_EH_PE_datarel:
        return section->address + pointer_value(cursor, encoding & 15);
    case DW_EH_PE_aligned:
        cursor_bytes(cursor, -here % 8);
        return cursor_uint(cursor, 8);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

/* Rules for registers that no stack walk needs, such as vector registers, are dropped. */
static void set_rule(struct run *run, uint64_t column, struct register_rule rule)
{
    if (column < run->cie->arch->register_count)
        run->row.registers[column] = rule;
}

static void restore(struct run *run, uint64_t column)
{
    if (column < ARCH_REGISTERS)
        set_rule(run, column, run->cie->initial.registers[column]);
}

static int64_t factored(const struct run *run, uint64_t value)
{
    return (int64_t)(value * (uint64_t)run->cie->data_factor);
}

static int64_t unsigned_offset(struct run *run)
{
    return factored(run, cursor_uleb(&run->program));
}

static int64_t signed_offset(struct run *run)
{
    return factored(run, (uint64_t)cursor_sleb(&run->program));
}

static struct register_rule expression_rule(struct run *run, enum register_rule_kind kind)
{
    struct span code = cursor_counted(&run->program);
    return (struct register_rule){kind, (uint32_t)code.size, .code = code.data};
}

/* For the instructions whose first operand is a register and which set its rule. */
static struct register_rule read_rule(struct run *run, uint8_t opcode)
{
    switch (opcode) {
    case DW_CFA_undefined:
        return (struct register_rule){.kind = REG_RULE_UNDEFINED};
    case DW_CFA_same_value:
        return (struct register_rule){.kind = REG_RULE_SAME_VALUE};
    case DW_CFA_offset_extended:
        return (struct register_rule){REG_RULE_OFFSET, .number = unsigned_offset(run)};
    case DW_CFA_offset_extended_sf:
        return (struct register_rule){REG_RULE_OFFSET, .number = signed_offset(run)};
    case DW_CFA_GNU_negative_offset_extended:
        return (struct register_rule){REG_RULE_OFFSET,
                                      .number = factored(run, -cursor_uleb(&run->program))};
    case DW_CFA_val_offset:
        return (struct register_rule){REG_RULE_VAL_OFFSET, .number = unsigned_offset(run)};
    case DW_CFA_val_offset_sf:
        return (struct register_rule){REG_RULE_VAL_OFFSET, .number = signed_offset(run)};
    case DW_CFA_register:
        return (struct register_rule){REG_RULE_REGISTER,
                                      .number = (int64_t)cursor_uleb(&run->program)};
    case DW_CFA_expression:
        return expression_rule(run, REG_RULE_EXPRESSION);
    case DW_CFA_val_expression:
        return expression_rule(run, REG_RULE_VAL_EXPRESSION);
    default:
        cursor_fail(&run->program);
        return (struct register_rule){0};
    }
}

static void read_base(struct run *run)
{
    uint64_t column = cursor_uleb(&run->program);
    run->row.base = column < run->cie->arch->register_count ? (uint8_t)column : NO_REGISTER;
    run->row.expression = (struct span){0};
}

static bool define_cfa(struct run *run, uint8_t opcode)
{
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
        opcode == DW_CFA_def_cfa_register)
        read_base(run);
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        run->row.offset = (int64_t)cursor_uleb(&run->program);
    else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
        run->row.offset = signed_offset(run);
    else if (opcode == DW_CFA_def_cfa_expression)
        run->row.expression = cursor_counted(&run->program);
    else
        return opcode == DW_CFA_def_cfa_register;
    return true;
}

static void run_extended(struct run *run, uint8_t opcode)
{
    struct cursor *program = &run->program;
    switch (opcode) {
    case DW_CFA_nop:
    /* Pointer authentication is stripped from every return address, signed or not. */
    case DW_CFA_AARCH64_negate_ra_state:
    case CFA_NEGATE_RA_STATE_WITH_PC:
        break;
    case DW_CFA_set_loc:
        run->location = cfi_pointer(run->section, program, run->cie->pointer_encoding);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        run->location +=
            cursor_uint(program, 1U << (opcode - DW_CFA_advance_loc1)) * run->cie->code_factor;
        break;
    case DW_CFA_restore_extended:
        restore(run, cursor_uleb(program));
        break;
    case DW_CFA_remember_state:
        if (run->depth == MAX_REMEMBERED)
            cursor_fail(program);
        else
            run->remembered[run->depth++] = run->row;
        break;
    case DW_CFA_restore_state:
        if (run->depth)
            run->row = run->remembered[--run->depth];
        else
            cursor_fail(program);
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(program);
        break;
    default:
        if (!define_cfa(run, opcode)) {
            uint64_t column = cursor_uleb(program);
            set_rule(run, column, read_rule(run, opcode));
        }
    }
}

static void run_instruction(struct run *run)
{
    uint8_t opcode = cursor_u8(&run->program), operand = opcode & 0x3f;
    switch (opcode & 0xc0) {
    case DW_CFA_advance_loc:
        run->location += operand * run->cie->code_factor;
        break;
    case DW_CFA_offset:
        set_rule(run, operand, read_rule(run, DW_CFA_offset_extended));
        break;
    case DW_CFA_restore:
        restore(run, operand);
        break;
    default:
        run_extended(run, opcode);
    }
}

bool cfi_run_initial(const struct cfi_section *section, struct cie *cie, struct cursor program)
{
    struct row remembered[MAX_REMEMBERED];
    struct run run = {section, cie, program, .row = cie->initial, .remembered = remembered};
    while (cursor_left(&run.program))
        run_instruction(&run);
    cie->initial = run.row;
    return !run.program.failed;
}

static void emit(struct row *row, struct range covered, struct range wanted,
                 const struct row_sink *sink)
{
    row->kind =
        row->registers[row->return_column].kind == REG_RULE_UNDEFINED ? ROW_OUTERMOST : ROW_RULES;
    row_emit(row, covered, wanted, sink);
}

void cfi_run(const struct cfi_section *section, const struct cie *cie, struct cursor program,
             uint64_t start, struct range wanted, const struct row_sink *sink)
{
    struct row remembered[MAX_REMEMBERED];
    struct run run = {section, cie, program, start, cie->initial, remembered, 0};
    while (cursor_left(&run.program) && start < wanted.end) {
        run_instruction(&run);
        if (run.location < start)
            cursor_fail(&run.program);
        if (run.location > start && !run.program.failed) {
            emit(&run.row, (struct range){start, run.location}, wanted, sink);
            start = run.location;
        }
    }
    range_narrow(&wanted, start, UINT64_MAX);
    if (run.program.failed)
        row_emit_kind(ROW_CORRUPT, wanted, sink);
    else
        emit(&run.row, wanted, wanted, sink);
}
