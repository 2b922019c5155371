#include "unwind/rule.h"

#include <dwarf.h>

#include "unwind/expression.h"

/* register + offset, or the word at that address + extra */
struct sum {
    uint8_t base;
    int64_t offset;
    bool loads;
    uint64_t extra;
};

static bool read_sum(struct span code, struct sum *sum)
{
    struct cursor cursor = cursor_over(code, false);
    uint8_t opcode = cursor_u8(&cursor);
    if (opcode < DW_OP_breg0 || opcode > DW_OP_breg31)
        return false;
    *sum = (struct sum){.base = opcode - DW_OP_breg0, .offset = cursor_sleb(&cursor)};
    sum->loads = cursor_left(&cursor);
    if (sum->loads && cursor_u8(&cursor) != DW_OP_deref)
        return false;
    if (cursor_left(&cursor)) {
        if (cursor_u8(&cursor) != DW_OP_plus_uconst)
            return false;
        sum->extra = cursor_uleb(&cursor);
    }
    return !cursor.failed && !cursor_left(&cursor);
}

bool rule_varies(const struct arch *arch, const struct row *row)
{
    /* sp + 8 + ((pc & 15) >= N) << 3, where N differs between kinds of PLT */
    const uint8_t head[] = {
        DW_OP_breg0 + arch->sp, 8, DW_OP_breg0 + arch->pc, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    const uint8_t *code = row->expression.data;
    return row->kind == ROW_RULES && row->expression.size == sizeof(head) + 1 + sizeof(tail) &&
           !memcmp(code, head, sizeof(head)) && code[sizeof(head)] >= DW_OP_lit0 &&
           code[sizeof(head)] <= DW_OP_lit31 &&
           !memcmp(code + sizeof(head) + 1, tail, sizeof(tail));
}

static bool read_cfa(const struct arch *arch, const struct row *row, uint64_t address,
                     struct sum *cfa)
{
    *cfa = (struct sum){.base = row->base, .offset = row->offset};
    if (!row->expression.data)
        return true;
    if (!rule_varies(arch, row))
        return read_sum(row->expression, cfa);
    struct registers registers = {.known = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->pc)};
    registers.values[arch->pc] = address;
    uint64_t offset;
    if (expression_evaluate(&(struct machine){.registers = &registers}, row->expression, NULL,
                            &offset))
        return false;
    *cfa = (struct sum){.base = arch->sp, .offset = (int64_t)offset};
    return true;
}

/* Whether a register is saved in memory at a fixed distance from a register. */
static bool is_at(const struct row *row, uint8_t column, uint8_t base, int64_t *offset)
{
    const struct register_rule *saved = &row->registers[column];
    struct sum sum;
    if (saved->kind == REG_RULE_BASE_OFFSET && row->base == base) {
        *offset = saved->number;
        return true;
    }
    if (saved->kind != REG_RULE_EXPRESSION || !read_sum(register_rule_expression(saved), &sum) ||
        sum.loads)
        return false;
    *offset = sum.offset;
    return sum.base == base;
}

static bool put_signed(uint64_t *rule, int64_t value, unsigned shift, unsigned bits)
{
    *rule |= ((uint64_t)value & ((UINT64_C(1) << bits) - 1)) << shift;
    return sign_extend((uint64_t)value, bits) == value;
}

static bool put_words(uint64_t *rule, int64_t offset, unsigned shift)
{
    return offset % 8 == 0 && put_signed(rule, offset / 8, shift, 12);
}

static bool put_base(uint64_t *rule, const struct arch *arch, uint8_t base, int64_t offset)
{
    uint64_t number;
    if (base == arch->sp)
        number = BASE_SP;
    else if (base == arch->fp)
        number = BASE_FP;
    else if (base == GOROUTINE_SP)
        number = BASE_GOROUTINE;
    else if (base < arch->register_count && arch->registers[base].slot != NO_REGISTER)
        number = arch->registers[base].slot;
    else
        return false;
    *rule |= number << RULE_BASE_SHIFT;
    return put_signed(rule, offset, RULE_CFA_SHIFT, 24);
}

static bool put_return(uint64_t *rule, const struct arch *arch, const struct row *row)
{
    const struct register_rule *saved = &row->registers[row->return_column];
    if (saved->kind == REG_RULE_OFFSET)
        return put_words(rule, saved->number, RULE_RETURN_SHIFT);
    *rule |= RULE_LINK;
    if (saved->kind == REG_RULE_REGISTER)
        return arch->link != NO_REGISTER && saved->number == arch->link;
    return row->return_column == arch->link &&
           (saved->kind == REG_RULE_DEFAULT || saved->kind == REG_RULE_SAME_VALUE);
}

static uint64_t fp_bits(const struct arch *arch, const struct row *row)
{
    const struct register_rule *saved = &row->registers[arch->fp];
    if (saved->kind == REG_RULE_SAME_VALUE || (saved->kind == REG_RULE_DEFAULT && !row->clobbers))
        return FP_SAME << RULE_FP_SHIFT;
    if (row_may_have_stale_fp(arch, row))
        return FP_LOST << RULE_FP_SHIFT;
    uint64_t bits = 0;
    int64_t offset;
    if (saved->kind == REG_RULE_OFFSET && put_words(&bits, saved->number, RULE_SAVED_FP_SHIFT))
        return bits | FP_AT_CFA << RULE_FP_SHIFT;
    if (is_at(row, arch->fp, arch->fp, &offset) && put_words(&bits, offset, RULE_SAVED_FP_SHIFT))
        return bits | FP_AT_FP << RULE_FP_SHIFT;
    return FP_LOST << RULE_FP_SHIFT;
}

/* Where the CFA is not the caller's sp, functions save sp like any other register. */
static bool sp_follows_cfa(const struct arch *arch, const struct row *row)
{
    const struct register_rule *saved = &row->registers[arch->sp];
    if (saved->kind == REG_RULE_VAL_OFFSET)
        return saved->number == arch->caller_sp;
    return saved->kind == REG_RULE_DEFAULT ||
           (arch->caller_sp &&
            (saved->kind == REG_RULE_OFFSET || (saved->kind == REG_RULE_REGISTER &&
                                                arch_is_floating(arch, (uint64_t)saved->number))));
}

static uint64_t signal_rule(const struct arch *arch, const struct row *row)
{
    uint64_t rule = RULE_SIGNAL | RULE_INTERRUPTED | FP_AT_CFA << RULE_FP_SHIFT;
    int64_t sp, pc, fp;
    bool fits = is_at(row, arch->sp, arch->sp, &sp) && is_at(row, arch->fp, arch->sp, &fp) &&
                is_at(row, row->return_column, arch->sp, &pc) &&
                put_base(&rule, arch, arch->sp, sp) && put_words(&rule, pc, RULE_RETURN_SHIFT) &&
                put_words(&rule, fp, RULE_SAVED_FP_SHIFT);
    return fits ? rule : RULE_MISS;
}

static uint64_t guessed_rule(const struct arch *arch)
{
    if (!arch->frame_record_on_top)
        return RULE_MISS;
    uint64_t rule = RULE_PLAIN | RULE_GUESSED | FP_AT_CFA << RULE_FP_SHIFT;
    put_base(&rule, arch, arch->fp, 16);
    put_words(&rule, -8, RULE_RETURN_SHIFT);
    put_words(&rule, -16, RULE_SAVED_FP_SHIFT);
    return rule;
}

uint64_t rule_of_row(const struct arch *arch, const struct row *row, uint64_t address)
{
    if (row->kind == ROW_OUTERMOST)
        return RULE_END;
    if (row->kind == ROW_FRAME_POINTER)
        return guessed_rule(arch);
    if (row->kind != ROW_RULES || row->starts_child)
        return RULE_MISS;
    if (row->signal)
        return signal_rule(arch, row);
    struct sum cfa;
    if (!read_cfa(arch, row, address, &cfa) || cfa.extra % 8 || cfa.extra / 8 > 3 ||
        !sp_follows_cfa(arch, row))
        return RULE_MISS;
    uint64_t rule = (cfa.loads ? RULE_DEREF : RULE_PLAIN) | cfa.extra / 8 << RULE_EXTRA_SHIFT |
                    (row->interrupts ? RULE_INTERRUPTED : 0) | fp_bits(arch, row);
    return put_base(&rule, arch, cfa.base, cfa.offset) && put_return(&rule, arch, row) ? rule
                                                                                       : RULE_MISS;
}
