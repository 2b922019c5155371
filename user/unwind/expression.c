#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_DEPTH 64
#define MAX_STEPS 1000

struct evaluation {
    const struct machine *machine;
    struct cursor code; /* fails on any fault of the expression */
    uint64_t stack[MAX_DEPTH];
    size_t depth;
};

enum stack_end machine_register(const struct machine *machine, uint64_t number, uint64_t *value)
{
    const struct registers *registers = machine->registers;
    *value = 0;
    if (number >= ARCH_REGISTERS)
        return END_UNKNOWN_REGISTER;
    if (!(registers->known & REGISTER_BIT(number)))
        return registers->floating & REGISTER_BIT(number) ? END_FLOAT_REGISTER
                                                          : END_UNKNOWN_REGISTER;
    *value = registers->values[number];
    return END_COMPLETE;
}

enum stack_end machine_load(const struct machine *machine, uint64_t address, size_t size,
                            uint64_t *value)
{
    uint8_t bytes[8];
    *value = 0;
    if (!size || size > sizeof(bytes))
        return END_BAD_UNWIND_INFO;
    if (!machine->read || !machine->read(machine->context, address, bytes, size))
        return END_UNREADABLE_STACK;
    if (size == sizeof(bytes) && machine->big_endian == HOST_BIG_ENDIAN) {
        memcpy(value, bytes, sizeof(bytes));
    } else {
        struct cursor cursor = cursor_over((struct span){bytes, size}, machine->big_endian);
        *value = cursor_uint(&cursor, size);
    }
    return END_COMPLETE;
}

static void push(struct evaluation *run, uint64_t value)
{
    if (run->depth < MAX_DEPTH)
        run->stack[run->depth++] = value;
    else
        cursor_fail(&run->code);
}

static uint64_t peek(struct evaluation *run, size_t below)
{
    if (below < run->depth)
        return run->stack[run->depth - 1 - below];
    cursor_fail(&run->code);
    return 0;
}

static uint64_t pop(struct evaluation *run)
{
    uint64_t value = peek(run, 0);
    run->depth -= run->depth > 0;
    return value;
}

static bool compare(uint8_t opcode, int64_t a, int64_t b)
{
    switch (opcode) {
    case DW_OP_eq:
        return a == b;
    case DW_OP_ge:
        return a >= b;
    case DW_OP_gt:
        return a > b;
    case DW_OP_le:
        return a <= b;
    case DW_OP_lt:
        return a < b;
    default:
        return a != b;
    }
}

static uint64_t combine(struct evaluation *run, uint8_t opcode)
{
    uint64_t b = pop(run), a = pop(run);
    switch (opcode) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)((int64_t)a >> (b < 64 ? b : 63));
    case DW_OP_eq ... DW_OP_ne:
        return compare(opcode, (int64_t)a, (int64_t)b);
    case DW_OP_div:
        if (b)
            return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
        break;
    case DW_OP_mod:
        if (b)
            return a % b;
        break;
    default:
        break;
    }
    cursor_fail(&run->code);
    return 0;
}

/* The result of an operation that pushes one value and reads neither registers nor memory. */
static uint64_t compute(struct evaluation *run, uint8_t opcode)
{
    struct cursor *code = &run->code;
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return opcode - DW_OP_lit0;
    case DW_OP_addr:
        return cursor_uint(code, 8) + run->machine->bias;
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
        return opcode & 1 ? (uint64_t)cursor_int(code, size) : cursor_uint(code, size);
    }
    case DW_OP_constu:
        return cursor_uleb(code);
    case DW_OP_consts:
        return (uint64_t)cursor_sleb(code);
    case DW_OP_dup:
        return peek(run, 0);
    case DW_OP_over:
        return peek(run, 1);
    case DW_OP_pick:
        return peek(run, cursor_u8(code));
    case DW_OP_abs: {
        uint64_t value = pop(run);
        return (int64_t)value < 0 ? -value : value;
    }
    case DW_OP_neg:
        return -pop(run);
    case DW_OP_not:
        return ~pop(run);
    case DW_OP_plus_uconst:
        return pop(run) + cursor_uleb(code);
    default:
        return combine(run, opcode);
    }
}

/* Moves the top entry below the next `count`. */
static void sink_top(struct evaluation *run, size_t count)
{
    uint64_t top = peek(run, 0);
    peek(run, count);
    if (run->code.failed)
        return;
    uint64_t *lowest = &run->stack[run->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof(*lowest));
    *lowest = top;
}

static enum stack_end push_register(struct evaluation *run, uint64_t number, bool has_offset)
{
    uint64_t value;
    enum stack_end end = machine_register(run->machine, number, &value);
    push(run, value + (has_offset ? (uint64_t)cursor_sleb(&run->code) : 0));
    return end;
}

static enum stack_end operate(struct evaluation *run, uint8_t opcode)
{
    struct cursor *code = &run->code;
    switch (opcode) {
    case DW_OP_reg0 ... DW_OP_reg31:
        return push_register(run, opcode - DW_OP_reg0, false);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(run, opcode - DW_OP_breg0, true);
    case DW_OP_regx:
    case DW_OP_bregx:
        return push_register(run, cursor_uleb(code), opcode == DW_OP_bregx);
    case DW_OP_deref:
    case DW_OP_deref_size: {
        uint64_t value, size = opcode == DW_OP_deref ? 8 : cursor_u8(code);
        enum stack_end end = machine_load(run->machine, pop(run), size, &value);
        push(run, value);
        return end;
    }
    case DW_OP_skip:
    case DW_OP_bra: {
        int64_t distance = cursor_int(code, 2);
        if (opcode == DW_OP_skip || pop(run))
            cursor_seek(code, code->at + (uint64_t)distance);
        break;
    }
    case DW_OP_drop:
        pop(run);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        sink_top(run, opcode == DW_OP_swap ? 1 : 2);
        break;
    case DW_OP_nop:
        break;
    default:
        push(run, compute(run, opcode));
    }
    return END_COMPLETE;
}

enum stack_end expression_evaluate(const struct machine *machine, struct span code,
                                   const uint64_t *first, uint64_t *value)
{
    struct evaluation run = {machine, cursor_over(code, machine->big_endian), .depth = 0};
    enum stack_end end = END_COMPLETE;
    if (first)
        push(&run, *first);
    for (unsigned steps = 0; cursor_left(&run.code) && !end; steps++)
        end = steps < MAX_STEPS ? operate(&run, cursor_u8(&run.code)) : END_BAD_UNWIND_INFO;
    *value = pop(&run);
    return run.code.failed ? END_BAD_UNWIND_INFO : end;
}
