#include "probe/compile/convention.h"

#define MAX_PLAIN_DEPTH 4

/* Whether it is made of integers and pointers alone, and is copied bit by bit. */
static bool is_plain(struct type *type, unsigned depth)
{
    if (depth > MAX_PLAIN_DEPTH)
        return false;
    if (type->kind == TYPE_ARRAY)
        return is_plain(type_target(type), depth + 1);
    if (type->kind != TYPE_STRUCT)
        return type_is_scalar(type) && type->kind != TYPE_FLOAT;
    VEC_EACH(member, type_members(type)) {
        bool packed = type_is_scalar(member->type) && !member->bit_size &&
                      member->bit_offset % (member->type->size * 8);
        if (packed || !is_plain(member->type, depth + 1))
            return false;
    }
    return !type->has_methods && type->size;
}

bool convention_in_one_register(const struct arch *arch, struct type *type)
{
    return type->size <= 8 && is_plain(type, 0) &&
           (type->kind != TYPE_STRUCT || arch->hidden_result_above);
}

struct convention convention_start(const struct scope *scope, struct type *result)
{
    struct convention convention = {.scope = scope};
    int limit = scope->arch->hidden_result_above;
    if (result->kind != TYPE_STRUCT || limit < 0)
        return convention;
    type_members(result);
    if (result->size > (uint64_t)limit)
        convention.registers = 1;
    else
        convention.lost = result->has_methods;
    return convention;
}

static struct fragment stack_word(const struct scope *scope, unsigned index)
{
    const struct arch *arch = scope->arch;
    struct fragment code = fragment_register(arch, arch->sp);
    fragment_offset(&code, arch->entry_cfa + arch->stack_arguments + (int64_t)index * 8);
    return code;
}

struct fragment convention_word(const struct scope *scope, unsigned index)
{
    const struct arch *arch = scope->arch;
    if (scope->point->go)
        return index < ARRAY_SIZE(arch->go_arguments)
                   ? fragment_register(arch, arch->go_arguments[index])
                   : fragment_failure(VALUE_UNAVAILABLE);
    if (index < arch->argument_count)
        return fragment_register(arch, arch->arguments[index]);
    if (!scope->point->entry)
        return fragment_failure(VALUE_UNAVAILABLE);
    struct fragment code = stack_word(scope, index - arch->argument_count);
    fragment_add(&code, (struct op){OP_LOAD, scope->user ? OP_USER : 0, 8, 0, 0});
    return code;
}

static void take_stack(struct convention *convention, struct type *type,
                       struct typed_location *location)
{
    struct fragment code = stack_word(convention->scope, convention->stack_words);
    if (HOST_BIG_ENDIAN && type->size < 8)
        fragment_offset(&code, (int64_t)(8 - type->size));
    convention->stack_words += (unsigned)(type->size + 7) / 8;
    location_set(location, type, &code, true);
}

static void take_registers(struct convention *convention, struct type *type,
                           struct typed_location *location)
{
    const struct arch *arch = convention->scope->arch;
    unsigned count = (unsigned)(type->size + 7) / 8;
    if (convention->registers + count > arch->argument_count) {
        take_stack(convention, type, location);
        /* Whether a later parameter may use the register that is left over differs. */
        convention->lost = convention->registers < arch->argument_count;
        return;
    }
    location->piece_count = count;
    for (unsigned i = 0; i < count; i++)
        location->pieces[i] =
            (struct piece){count == 1 ? type->size : 8, false,
                           fragment_register(arch, arch->arguments[convention->registers++])};
}

bool convention_next(struct convention *convention, struct type *type,
                     struct typed_location *location)
{
    const struct arch *arch = convention->scope->arch;
    struct fragment unknown = fragment_failure(VALUE_UNAVAILABLE);
    *location = (struct typed_location){.user = convention->scope->user};
    location_set(location, type, &unknown, false);
    if (type->kind == TYPE_FLOAT && type_is_scalar(type) && !convention->lost) {
        if (convention->floats++ < arch->float_argument_count)
            return false;
        take_stack(convention, type, location);
        return true;
    }
    bool odd_size = arch->register_aggregate == 8 && (type->size & (type->size - 1));
    if (convention->lost || !is_plain(type, 0)) {
        convention->lost = true;
        return false;
    }
    if (type->size <= arch->register_aggregate && !odd_size) {
        take_registers(convention, type, location);
    } else if (arch->aggregates_by_pointer) {
        location->type = type_pointer(type);
        take_registers(convention, location->type, location);
        location_dereference(location);
    } else {
        take_stack(convention, type, location);
    }
    return true;
}
