#include "probe/compile/typed_location.h"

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

void location_set(struct typed_location *location, struct type *type, const struct fragment *code,
                  bool in_memory)
{
    location->type = type;
    location->piece_count = 1;
    location->pieces[0] = (struct piece){in_memory ? 0 : type->size, in_memory, *code};
    location->bit_offset = location->bit_size = 0;
}

/* The piece in which the location starts, and how many bits into it. */
static const struct piece *first_piece(const struct typed_location *location, uint64_t *bit)
{
    *bit = location->bit_offset;
    for (unsigned i = 0; i < location->piece_count; i++) {
        const struct piece *piece = &location->pieces[i];
        if (!piece->size || *bit / 8 < piece->size)
            return piece;
        *bit -= piece->size * 8;
    }
    return NULL;
}

static void add_bits(struct fragment *code, uint64_t shift, unsigned bits, bool is_signed)
{
    if (fragment_is_constant(code)) {
        uint64_t value = (uint64_t)code->ops[0].operand >> shift << (64 - bits) >> (64 - bits);
        code->ops[0].operand = is_signed ? sign_extend(value, bits) : (int64_t)value;
    } else {
        fragment_add(code, (struct op){OP_BITS, is_signed ? OP_SIGNED : 0, (uint16_t)bits, 0,
                                       (int64_t)shift});
    }
}

struct fragment location_value(const struct typed_location *location)
{
    uint64_t bit, bits = location->bit_size ?: location->type->size * 8;
    const struct piece *piece = first_piece(location, &bit);
    if (!piece)
        return fragment_failure(VALUE_OPTIMIZED_OUT);
    struct fragment code = piece->code;
    if (fragment_status(&code) != VALUE_OK)
        return fragment_failure(fragment_status(&code));
    if (!bits || bits > 64 || (piece->size && bit + bits > piece->size * 8))
        return fragment_failure(VALUE_UNAVAILABLE);
    uint64_t width = piece->size * 8;
    if (piece->in_memory) {
        fragment_offset(&code, (int64_t)bit >> 3);
        bit %= 8;
        for (width = 8; width < bit + bits;)
            width *= 2;
        int64_t offset = last_op(&code, OP_OFFSET) ? code.ops[--code.count].operand : 0;
        fragment_add(&code, (struct op){OP_LOAD, location->user ? OP_USER : 0,
                                        (uint16_t)(width / 8), 0, offset});
    }
    if (width < bit + bits || (width > 64 && (HOST_BIG_ENDIAN || bit + bits > 64)))
        return fragment_failure(VALUE_UNAVAILABLE);
    bool is_exact = bits == 64 || (piece->in_memory && bits == width && !location->type->is_signed);
    if (!is_exact)
        add_bits(&code, HOST_BIG_ENDIAN ? width - bit - bits : bit, (unsigned)bits,
                 location->type->is_signed);
    return code.count > MAX_FRAGMENT || (piece->in_memory && width > 64)
               ? fragment_failure(VALUE_UNAVAILABLE)
               : code;
}

bool location_address(const struct typed_location *location, struct fragment *address)
{
    uint64_t bit;
    const struct piece *piece = first_piece(location, &bit);
    enum value_status status = piece ? fragment_status(&piece->code) : VALUE_OPTIMIZED_OUT;
    if (status != VALUE_OK || !piece->in_memory || location->bit_size) {
        *address = fragment_failure(status ?: VALUE_UNAVAILABLE);
        return false;
    }
    *address = piece->code;
    fragment_offset(address, (int64_t)bit >> 3);
    return true;
}

static void forget_hints(struct typed_location *location)
{
    location->untyped = location->is_errno = location->is_duration = location->is_hex = false;
}

void location_enter_member(struct typed_location *location, const struct member *member)
{
    location->type = member->type;
    location->bit_offset += member->bit_offset;
    location->bit_size = member->bit_size;
    forget_hints(location);
}

void location_dereference(struct typed_location *location)
{
    struct fragment address = location_value(location);
    struct type *target = type_target(location->type);
    location->user |= location->type->to_user;
    forget_hints(location);
    location->untyped = location->type->kind != TYPE_POINTER || target->kind == TYPE_VOID;
    location_set(location, location->untyped ? type_integer(target->pool, 8, true) : target,
                 &address, true);
}
