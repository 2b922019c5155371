#include "probe/locate/placement.h"

#include "probe/locate/code.h"
#include "probe/locate/hazards.h"

bool placement_suits(const struct binary *binary, const struct instruction *instruction)
{
    /* The nop is avoided on every kernel, since a distribution may have backported the fault. */
    return !instruction->unprobeable && instruction->hazard != HAZARD_PATCHED_NOP &&
           !hazard_at(binary, instruction);
}

/* Whether `at`, which is not the function's first instruction, runs only after the one before. */
static bool has_one_way_in(const struct point *point, const struct decoded_function *code,
                           const struct instruction *at)
{
    if (decoded_jumps_to(code, at->address))
        return false;
    if (point->entry)
        return true;
    VEC_EACH(jump, code) {
        /* A nop may be there to align a case of a switch statement. */
        if ((jump->flow == FLOW_TABLE_JUMP || jump->flow == FLOW_INDIRECT_JUMP) && at[-1].padding)
            return false;
        /* The function's cold part jumps back into it. */
        if ((jump->flow == FLOW_JUMP || jump->flow == FLOW_BRANCH) &&
            !decoded_at(code, jump->target) &&
            code_refers_to(point->binary, jump->target, at->address))
            return false;
    }
    return true;
}

static bool move_forward(struct point *point, const struct decoded_function *code,
                         const struct instruction *at)
{
    bool only_padding = true;
    for (; at < VEC_LAST(code) && at->flow == FLOW_NEXT && at->effect == EFFECT_NONE; at++) {
        only_padding &= at->padding;
        /* A marker's arguments are described for the registers as they are at the marker. */
        if (!has_one_way_in(point, code, at + 1) || (point->marker_arguments && !only_padding))
            return false;
        if (placement_suits(point->binary, at + 1)) {
            point->address = at[1].address;
            point->entry &= only_padding;
            return true;
        }
    }
    return false;
}

static bool move_back(struct point *point, const struct decoded_function *code,
                      const struct instruction *at)
{
    if (at == code->items || !at[-1].padding || !placement_suits(point->binary, at - 1) ||
        !has_one_way_in(point, code, at))
        return false;
    point->address = at[-1].address;
    return true;
}

struct error *placement_choose(struct point *point, bool may_move)
{
    struct binary *binary = point->binary;
    struct instruction instruction;
    if (!code_decode(binary, point->address, &instruction))
        return error_new("cannot decode the instruction at 0x%jx in %s", (uintmax_t)point->address,
                         binary->name);
    if (placement_suits(binary, &instruction))
        return NULL;
    SCOPED(vec) struct decoded_function code = {0};
    struct range extent;
    code_sweep_function(binary, point->address, &extent, &code);
    const struct instruction *at = decoded_at(&code, point->address);
    if (may_move && at && (move_forward(point, &code, at) || move_back(point, &code, at)))
        return NULL;
    const char *harm = hazard_at(binary, &instruction);
    if (!harm)
        return NULL;
    SCOPED(heap) char *place = point_describe(point);
    return error_hint(error_new("cannot probe the instruction at %s safely: %s", place, harm),
                      "probe another line, or the next instruction, at %s:0x%jx", binary->name,
                      (uintmax_t)(point->address + instruction.length));
}
