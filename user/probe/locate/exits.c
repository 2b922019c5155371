#include "probe/locate/exits.h"

#include "base/glob.h"
#include "probe/locate/code.h"

#define MAX_TAIL_CALLEES 64

#define RETURN_ADDRESS_USERS                                                                   \
    "*setjmp* *vfork *dlopen* *dlmopen* *dlsym* *dlvsym* *getcontext* *swapcontext* *mcount* " \
    "*backtrace* *clone* _dl_runtime_* dl_iterate_phdr"

void exits_guard(struct exits *exits)
{
    VEC_FREE(&exits->visited);
    VEC_FREE(&exits->returns);
    free(exits->obstacle);
}

static void note_obstacle(struct exits *exits, const char *what, uint64_t address)
{
    if (!exits->obstacle)
        exits->obstacle = xformat("%s at 0x%jx", what, (uintmax_t)address);
}

/* A jump through a register stays in the function if its frame is still there, or if the address
 * was just computed from a table. */
static bool stays_inside(struct exits *exits, const struct decoded_function *code,
                         const struct instruction *instruction)
{
    const struct arch *arch = exits->binary->arch;
    unsigned base;
    int64_t offset;
    if (binary_cfa(exits->binary, instruction->address, &base, &offset) &&
        (base != arch->sp || offset != arch->entry_cfa))
        return true;
    return instruction > code->items && instruction[-1].table_step;
}

static void follow_jump(struct exits *exits, uint64_t from, uint64_t target)
{
    const struct symbol *symbol = symbols_at(symbolizer_symbols(exits->binary->symbolizer), target);
    struct range extent;
    uint64_t slot;
    if (symbol && glob_matches_any(RETURN_ADDRESS_USERS, symbol->name))
        exits->reads_return_address = symbol->name;
    if ((symbol && symbol->kind == SYMBOL_PLT) ||
        exits->binary->arch->plt_slot(binary_bytes(exits->binary, target), target, &slot)) {
        note_obstacle(exits, "a tail call through the PLT", from);
    } else if (!binary_extent(exits->binary, target, &extent)) {
        note_obstacle(exits, "a jump to unknown code", from);
    } else if (!numbers_contain(&exits->visited, extent.start)) {
        VEC_PUSH(&exits->visited, extent.start);
    }
}

static void sweep(struct exits *exits, uint64_t start, bool is_own)
{
    SCOPED(vec) struct decoded_function code = {0};
    struct range extent = {0};
    if (!code_sweep_function(exits->binary, start, &extent, &code))
        note_obstacle(exits, "code that cannot be decoded", start);
    VEC_EACH(instruction, &code) {
        bool leaves = instruction->target < extent.start || instruction->target >= extent.end;
        if (instruction->flow == FLOW_RETURN && instruction->unprobeable) {
            note_obstacle(exits, "a return instruction that takes no breakpoint",
                          instruction->address);
        } else if (instruction->flow == FLOW_RETURN) {
            VEC_PUSH(&exits->returns, instruction->address);
            exits->shared |= !is_own;
        } else if (instruction->flow == FLOW_INDIRECT_JUMP &&
                   !stays_inside(exits, &code, instruction)) {
            note_obstacle(exits, "an indirect tail call", instruction->address);
        } else if ((instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) && leaves) {
            follow_jump(exits, instruction->address, instruction->target);
        }
    }
    /* Functions in assembly may run on into the next. */
    const struct instruction *last = code.count ? VEC_LAST(&code) : NULL;
    if (last && (last->flow == FLOW_BRANCH || (last->flow == FLOW_NEXT && !last->padding)))
        note_obstacle(exits, "code that runs on into other code", extent.end);
}

void exits_find(struct exits *exits, const struct point *point)
{
    *exits = (struct exits){.binary = point->binary};
    SCOPED(heap) char *cold = xformat("%s.cold", point->symbol ? point->symbol->name : "");
    VEC_PUSH(&exits->visited, point->symbol ? point->symbol->address : point->address);
    for (size_t i = 0; i < exits->visited.count && !exits->obstacle; i++) {
        if (i == MAX_TAIL_CALLEES)
            note_obstacle(exits, "too long a chain of tail calls", point->address);
        const struct symbol *symbol =
            symbols_at(symbolizer_symbols(exits->binary->symbolizer), exits->visited.items[i]);
        sweep(exits, exits->visited.items[i], !i || (symbol && !strcmp(symbol->name, cold)));
    }
    numbers_sort_unique(&exits->returns);
    if (point->symbol && glob_matches_any(RETURN_ADDRESS_USERS, point->symbol->name))
        exits->reads_return_address = point->symbol->name;
}
