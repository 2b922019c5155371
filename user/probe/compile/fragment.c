#include "probe/compile/fragment.h"

#include <sys/param.h>

void fragment_add(struct fragment *fragment, struct op op)
{
    if (fragment->count < MAX_FRAGMENT)
        fragment->ops[fragment->count] = op;
    fragment->count = MIN(fragment->count + 1, MAX_FRAGMENT + 1);
}

void fragment_append(struct fragment *fragment, const struct fragment *more)
{
    for (unsigned i = 0; i < more->count; i++)
        fragment_add(fragment, more->ops[MIN(i, MAX_FRAGMENT - 1)]);
    if (more->count > MAX_FRAGMENT)
        fragment->count = more->count;
}

static struct op *last_op(struct fragment *fragment, enum opcode code)
{
    bool has_one = fragment->count && fragment->count <= MAX_FRAGMENT;
    return has_one && fragment->ops[fragment->count - 1].code == code
               ? &fragment->ops[fragment->count - 1]
               : NULL;
}

void fragment_offset(struct fragment *fragment, int64_t offset)
{
    struct op *last = last_op(fragment, OP_OFFSET) ?: last_op(fragment, OP_CONSTANT);
    if (last)
        last->operand = (int64_t)((uint64_t)last->operand + (uint64_t)offset);
    else if (offset)
        fragment_add(fragment, (struct op){.code = OP_OFFSET, .operand = offset});
}

struct fragment fragment_of(struct op op)
{
    return (struct fragment){1, {op}};
}

struct fragment fragment_constant(uint64_t number)
{
    return fragment_of((struct op){.code = OP_CONSTANT, .operand = (int64_t)number});
}

struct fragment fragment_failure(enum value_status status)
{
    return fragment_of((struct op){.code = OP_FAIL, .operand = status});
}

struct fragment fragment_register(const struct arch *arch, uint64_t number)
{
    if (number >= arch->register_count || arch->registers[number].slot == NO_REGISTER)
        return fragment_failure(VALUE_UNAVAILABLE);
    return fragment_of((struct op){.code = OP_REGISTER, .slot = arch->registers[number].slot});
}

bool fragment_is_constant(const struct fragment *fragment)
{
    return fragment->count == 1 && fragment->ops[0].code == OP_CONSTANT;
}

enum value_status fragment_status(const struct fragment *fragment)
{
    if (!fragment->count || fragment->count > MAX_FRAGMENT)
        return VALUE_UNAVAILABLE;
    for (unsigned i = 0; i < fragment->count; i++)
        if (fragment->ops[i].code == OP_FAIL)
            return (enum value_status)fragment->ops[i].operand;
    return VALUE_OK;
}

int64_t fragment_take_offset(struct fragment *fragment)
{
    return last_op(fragment, OP_OFFSET) ? fragment->ops[--fragment->count].operand : 0;
}
