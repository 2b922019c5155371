#include "probe/locate/code.h"

#include "base/text.h"
#include "symbol/go.h"

#define MAX_FUNCTION_SIZE (16 << 20)

bool code_decode(const struct binary *binary, uint64_t address, struct instruction *instruction)
{
    struct span code = binary_bytes(binary, address);
    return code.size && binary->arch->decode(code, address, instruction);
}

bool code_sweep(const struct binary *binary, struct extent extent, struct steps *steps)
{
    if (extent.end - extent.start > MAX_FUNCTION_SIZE)
        return false;
    for (struct step step = {.address = extent.start}; step.address < extent.end;
         step.address += step.instruction.length) {
        if (!code_decode(binary, step.address, &step.instruction))
            return false;
        VEC_PUSH(steps, step);
    }
    return true;
}

static size_t index_at(const struct steps *steps, uint64_t address)
{
    size_t after = VEC_UPPER_BOUND(steps, address, address);
    return after && steps->items[after - 1].address == address ? after - 1 : SIZE_MAX;
}

struct error *code_check_boundary(const struct binary *binary, uint64_t address)
{
    struct extent extent;
    SCOPED(vec) struct steps steps = {0};
    if (!binary_extent(binary, address, &extent))
        return error_new("no known function of %s holds 0x%jx, so it may be inside an instruction",
                         binary->name, (uintmax_t)address);
    code_sweep(binary, (struct extent){extent.start, address + 1}, &steps);
    if (index_at(&steps, address) != SIZE_MAX)
        return NULL;
    uint64_t before = steps.count ? VEC_LAST(&steps)->address : extent.start;
    uint64_t after = steps.count ? before + VEC_LAST(&steps)->instruction.length : before;
    if (after <= address)
        return error_new("cannot decode the code at 0x%jx in %s", (uintmax_t)after, binary->name);
    return error_hint(error_new("+0x%jx is inside an instruction, which a breakpoint would corrupt",
                                (uintmax_t)(address - extent.start)),
                      "the nearest instructions start at +0x%jx and +0x%jx",
                      (uintmax_t)(before - extent.start), (uintmax_t)(after - extent.start));
}

bool steps_jump_to(const struct steps *steps, uint64_t address)
{
    VEC_EACH(step, steps)
        if (step->instruction.target == address && step->instruction.flow != FLOW_CALL)
            return true;
    return false;
}

uint64_t code_first_probeable(const struct binary *binary, uint64_t address)
{
    SCOPED(vec) struct steps steps = {0};
    struct instruction instruction;
    struct extent extent;
    while (code_decode(binary, address, &instruction)) {
        if (!instruction.unprobeable)
            return address;
        if (!steps.count && binary_extent(binary, address, &extent))
            code_sweep(binary, extent, &steps);
        address += instruction.length;
        if (instruction.flow != FLOW_NEXT || instruction.effect != EFFECT_NONE ||
            index_at(&steps, address) == SIZE_MAX || steps_jump_to(&steps, address))
            break;
    }
    return 0;
}

static bool grows_stack(const struct binary *binary, uint64_t address)
{
    struct instruction instruction;
    struct go_function callee;
    for (int i = 0; i < 48 && code_decode(binary, address, &instruction); i++) {
        if (instruction.flow != FLOW_NEXT)
            return instruction.flow == FLOW_CALL &&
                   go_function_at(symbolizer_go_table(binary->symbolizer), instruction.target,
                                  &callee) &&
                   starts_with(callee.name, "runtime.morestack");
        address += instruction.length;
    }
    return false;
}

uint64_t code_after_stack_check(const struct binary *binary, uint64_t start)
{
    uint64_t address = start;
    struct instruction instruction;
    for (int i = 0; i < 12 && code_decode(binary, address, &instruction); i++) {
        address += instruction.length;
        if (instruction.flow == FLOW_BRANCH && grows_stack(binary, instruction.target))
            start = address;
        else if (instruction.flow != FLOW_NEXT)
            break;
    }
    return start;
}

bool code_refers_to(const struct binary *binary, uint64_t from, uint64_t to)
{
    SCOPED(vec) struct steps steps = {0};
    struct extent extent;
    if (binary_extent(binary, from, &extent))
        code_sweep(binary, extent, &steps);
    VEC_EACH(step, &steps)
        if (step->instruction.target == to)
            return true;
    return false;
}

/* Marks the instructions that can be reached from `from`. With `barriers`, no path goes through one
 * and a switch may lead anywhere. Without, no path goes backwards. */
static void mark_reached(const struct steps *steps, uint64_t from, const struct numbers *barriers,
                         bool *reached)
{
    SCOPED(vec) struct numbers pending = {0};
    VEC_PUSH(&pending, index_at(steps, from));
    while (pending.count) {
        size_t index = pending.items[--pending.count];
        if (index >= steps->count || reached[index])
            continue;
        const struct step *step = &steps->items[index];
        enum control_flow flow = step->instruction.flow;
        if (barriers && numbers_contain(barriers, step->address))
            continue;
        reached[index] = true;
        if (flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH)
            VEC_PUSH(&pending, index + 1);
        if ((flow == FLOW_BRANCH || flow == FLOW_JUMP) &&
            (barriers || step->instruction.target > step->address))
            VEC_PUSH(&pending, index_at(steps, step->instruction.target));
        if (barriers && (flow == FLOW_TABLE_JUMP || flow == FLOW_INDIRECT_JUMP)) {
            memset(reached, true, steps->count);
            return;
        }
    }
}

bool steps_follow(const struct steps *steps, const struct numbers *earlier, uint64_t later)
{
    size_t index = index_at(steps, later);
    if (index == SIZE_MAX)
        return true;
    SCOPED(heap) bool *around = xcalloc(steps->count, sizeof(bool));
    SCOPED(heap) bool *onward = xcalloc(steps->count, sizeof(bool));
    mark_reached(steps, steps->items[0].address, earlier, around);
    VEC_EACH(address, earlier)
        mark_reached(steps, *address, NULL, onward);
    return !around[index] || onward[index];
}
