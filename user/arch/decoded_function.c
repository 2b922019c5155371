#include "arch/decoded_function.h"

#include "base/map.h"

static bool decode_within(const struct arch *arch, struct span code, uint64_t code_address,
                          uint64_t at, struct instruction *instruction)
{
    uint64_t skip = at - code_address;
    return skip < code.size &&
           arch->decode((struct span){code.data + skip, code.size - skip}, at, instruction);
}

bool decoded_sweep(struct decoded_function *function, const struct arch *arch, struct span code,
                   uint64_t start, uint64_t end)
{
    struct instruction instruction;
    for (uint64_t at = start; at < end; at += instruction.length) {
        if (!decode_within(arch, code, start, at, &instruction))
            return false;
        VEC_PUSH(function, instruction);
    }
    return true;
}

static int compare_addresses(const void *left, const void *right)
{
    const struct instruction *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

void decoded_descend(struct decoded_function *function, const struct arch *arch, struct span code,
                     uint64_t address, const struct numbers *roots, size_t limit)
{
    SCOPED(map) struct map seen = {0};
    SCOPED(vec) struct numbers pending = {0};
    VEC_EACH(root, roots)
        VEC_PUSH(&pending, *root);
    for (size_t i = 0; i < pending.count; i++) {
        struct instruction instruction;
        for (uint64_t at = pending.items[i]; function->count < limit && map_add(&seen, KEY(at)) &&
                                             decode_within(arch, code, address, at, &instruction);
             at += instruction.length) {
            VEC_PUSH(function, instruction);
            if (instruction.target && instruction.target - address < code.size)
                VEC_PUSH(&pending, instruction.target);
            /* The cases of a switch statement may lie past the end of a path. Only an analysis of
             * the stack can tell them from data. */
            if (!instruction_falls_through(&instruction) && !arch->tracks_stack)
                break;
        }
    }
    VEC_SORT(function, compare_addresses);
}

const struct instruction *decoded_at(const struct decoded_function *function, uint64_t address)
{
    size_t after = VEC_UPPER_BOUND(function, address, address);
    return after && function->items[after - 1].address == address ? &function->items[after - 1]
                                                                  : NULL;
}

const struct instruction *decoded_next(const struct decoded_function *function,
                                       const struct instruction *instruction)
{
    uint64_t address = instruction->address + instruction->length;
    if (instruction < VEC_LAST(function) && instruction[1].address == address)
        return instruction + 1;
    return decoded_at(function, address);
}

bool decoded_jumps_to(const struct decoded_function *function, uint64_t address)
{
    VEC_EACH(instruction, function)
        if (instruction->target == address && instruction->flow != FLOW_CALL)
            return true;
    return false;
}

/* Marks the instructions that can be reached from `from`. With `barriers`, no path goes through one
 * and a switch may lead anywhere. Without, no path goes backwards. */
static void mark_reached(const struct decoded_function *function, uint64_t from,
                         const struct numbers *barriers, bool *reached)
{
    SCOPED(vec) struct numbers pending = {0};
    VEC_PUSH(&pending, from);
    while (pending.count) {
        const struct instruction *at = decoded_at(function, pending.items[--pending.count]);
        if (!at || reached[at - function->items] ||
            (barriers && numbers_contain(barriers, at->address)))
            continue;
        reached[at - function->items] = true;
        if (instruction_falls_through(at))
            VEC_PUSH(&pending, at->address + at->length);
        if ((at->flow == FLOW_BRANCH || at->flow == FLOW_JUMP) &&
            (barriers || at->target > at->address))
            VEC_PUSH(&pending, at->target);
        if (barriers && (at->flow == FLOW_TABLE_JUMP || at->flow == FLOW_INDIRECT_JUMP)) {
            memset(reached, true, function->count);
            return;
        }
    }
}

bool decoded_follows(const struct decoded_function *function, const struct numbers *earlier,
                     uint64_t later)
{
    const struct instruction *last = decoded_at(function, later);
    if (!last)
        return true;
    SCOPED(heap) bool *bypassing = xcalloc(function->count, sizeof(bool));
    SCOPED(heap) bool *onward = xcalloc(function->count, sizeof(bool));
    mark_reached(function, function->items[0].address, earlier, bypassing);
    VEC_EACH(address, earlier)
        mark_reached(function, *address, NULL, onward);
    return !bypassing[last - function->items] || onward[last - function->items];
}
