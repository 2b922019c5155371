#include "unwind/stack_analysis.h"

#include "arch/decoded_function.h"

#define MAX_INSTRUCTIONS 300000
#define MAX_FRAME (1 << 28)

/* What the analysis knows about one instruction. */
struct node {
    const struct instruction *instruction;
    bool starts_function, called, branched_to;
    uint32_t order; /* of its visit */
    bool visited;
    bool accepted; /* part of a well-formed function */
    struct frame_state state;
};

struct path {
    uint64_t address;
    struct frame_state state;
};

struct paths {
    VEC_FIELDS(struct path);
};

struct analysis {
    const struct arch *arch;
    struct span code;
    uint64_t address;
    struct starts *starts;
    struct decoded_function decoded;
    VEC(struct node) nodes; /* one for each of `decoded` */
    size_t steps;

    /* About the function that is being analysed. */
    struct start start;
    struct numbers visited; /* indexes of nodes, in the order of their visits */
    struct paths branches, after_calls;
    bool returns; /* or joins a function that is accepted */
    bool joins;   /* a path reaches one of the first `known_visits` instructions */
    size_t known_visits;
    bool leaves; /* by a jump, with its frame still there */
    bool aligned_call, unaligned_call;
    bool has_table;
    struct frame_state at_table;
};

static int compare_starts(const void *left, const void *right)
{
    const struct start *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(b->evidence, a->evidence);
}

void starts_sort(struct starts *starts)
{
    VEC_SORT(starts, compare_starts);
    size_t kept = 0;
    VEC_EACH(start, starts)
        if (!kept || starts->items[kept - 1].address != start->address)
            starts->items[kept++] = *start;
    starts->count = kept;
}

static bool holds(const struct analysis *analysis, uint64_t address)
{
    return address - analysis->address < analysis->code.size;
}

/* Decodes the code, and adds to the starts what it calls or takes the address of. */
static void decode_all(struct analysis *analysis)
{
    SCOPED(vec) struct numbers roots = {0};
    VEC_EACH(start, analysis->starts)
        VEC_PUSH(&roots, start->address);
    VEC_PUSH(&roots, analysis->address);
    decoded_descend(&analysis->decoded, analysis->arch, analysis->code, analysis->address, &roots,
                    MAX_INSTRUCTIONS);
    VEC_RESERVE(&analysis->nodes, analysis->decoded.count);
    VEC_EACH(at, &analysis->decoded) {
        VEC_PUSH(&analysis->nodes, (struct node){.instruction = at});
        if (at->flow == FLOW_CALL && at->target && holds(analysis, at->target) &&
            at->target != at->address + at->length)
            VEC_PUSH(analysis->starts, (struct start){at->target, EVIDENCE_CALLED});
        if (at->refers_to && holds(analysis, at->refers_to))
            VEC_PUSH(analysis->starts, (struct start){at->refers_to, EVIDENCE_LABEL});
    }
    starts_sort(analysis->starts);
}

static struct node *node_of(const struct analysis *analysis, const struct instruction *instruction)
{
    return instruction ? &analysis->nodes.items[instruction - analysis->decoded.items] : NULL;
}

static struct node *node_at(const struct analysis *analysis, uint64_t address)
{
    return node_of(analysis, decoded_at(&analysis->decoded, address));
}

static struct node *node_after(const struct analysis *analysis, const struct node *node)
{
    return node_of(analysis, decoded_next(&analysis->decoded, node->instruction));
}

/* A distance below the entry's sp, after `amount` is added to the register. */
static int32_t lower(int32_t distance, int64_t amount)
{
    int64_t result = distance - amount;
    return distance == OFFSET_UNKNOWN || llabs(result) > MAX_FRAME ? OFFSET_UNKNOWN
                                                                   : (int32_t)result;
}

static void pop_fp(struct frame_state *state)
{
    state->fp_changed = !state->saved_fp || state->saved_fp != state->sp;
    if (!state->fp_changed)
        state->saved_fp = 0;
    state->fp = OFFSET_UNKNOWN;
    state->sp = lower(state->sp, 8);
}

/* False if the way back to the caller is lost. */
static bool apply(struct frame_state *state, const struct node *node)
{
    state->after_system_call |= node->instruction->system_call;
    switch (node->instruction->effect) {
    case EFFECT_ADJUST:
        state->sp = lower(state->sp, node->instruction->amount);
        break;
    case EFFECT_PUSH_FP:
        state->sp = lower(state->sp, -8);
        if (!state->saved_fp && !state->fp_changed && state->sp != OFFSET_UNKNOWN)
            state->saved_fp = state->sp;
        break;
    case EFFECT_SAVE_RECORD:
        state->sp = lower(state->sp, node->instruction->amount);
        if (state->saved_fp || state->fp_changed || lower(state->sp, node->instruction->slot) <= 0)
            return false;
        state->saved_fp = lower(state->sp, node->instruction->slot);
        break;
    case EFFECT_LOAD_RECORD:
        if (!state->saved_fp || lower(state->sp, node->instruction->slot) != state->saved_fp)
            return false;
        *state =
            (struct frame_state){lower(state->sp, node->instruction->amount), .fp = OFFSET_UNKNOWN};
        break;
    case EFFECT_LEAVE:
        state->sp = state->fp;
        pop_fp(state);
        break;
    case EFFECT_POP_FP:
        pop_fp(state);
        break;
    case EFFECT_SET_FP:
    case EFFECT_CLOBBER_FP:
        state->fp = node->instruction->effect == EFFECT_SET_FP
                        ? lower(state->sp, node->instruction->amount)
                        : OFFSET_UNKNOWN;
        state->fp_changed = true;
        break;
    case EFFECT_RESTORE_SP:
        state->sp = lower(state->fp, node->instruction->amount);
        break;
    case EFFECT_CLOBBER_SP:
        state->sp = OFFSET_UNKNOWN;
        break;
    default:
        break;
    }
    if (state->sp == OFFSET_UNKNOWN)
        return state->fp != OFFSET_UNKNOWN;
    /* A new thread clears fp and takes its argument from its new stack. */
    state->outermost = state->sp < 0 && state->after_system_call && state->fp_changed;
    return state->sp >= 0 || state->outermost;
}

/* Where paths meet, sp may differ only if fp leads to the frame on both. */
static bool agree(const struct frame_state *a, const struct frame_state *b)
{
    if (a->outermost || b->outermost)
        return a->outermost == b->outermost;
    return a->saved_fp == b->saved_fp && (a->saved_fp || a->fp_changed == b->fp_changed) &&
           (a->sp == b->sp || (a->fp == b->fp && a->fp != OFFSET_UNKNOWN));
}

/* Notes where control goes from an instruction. False if that shows the function ill-formed. */
static bool note_successors(struct analysis *analysis, const struct node *node,
                            struct frame_state state)
{
    switch (node->instruction->flow) {
    case FLOW_RETURN:
        analysis->returns = true;
        return !state.outermost && !state.sp;
    case FLOW_CALL:
        /* It overwrites the link register, which is followed only into a frame record. */
        if (analysis->arch->link != NO_REGISTER && !state.saved_fp && !state.outermost)
            return false;
        if (state.fp == OFFSET_UNKNOWN && (state.sp + analysis->arch->entry_cfa) % 16 == 0)
            analysis->aligned_call = true;
        else
            analysis->unaligned_call = true;
        VEC_PUSH(&analysis->after_calls,
                 (struct path){node->instruction->address + node->instruction->length, state});
        return node->instruction->target !=
                   node->instruction->address + node->instruction->length ||
               state.outermost;
    case FLOW_BRANCH:
    case FLOW_JUMP:
        VEC_PUSH(&analysis->branches, (struct path){node->instruction->target, state});
        return true;
    case FLOW_INDIRECT_JUMP:
    case FLOW_TABLE_JUMP:
        if (!state.outermost && (state.sp || node->instruction->flow == FLOW_TABLE_JUMP)) {
            analysis->has_table = true;
            analysis->at_table = state;
        }
        return true;
    default:
        return true;
    }
}

static bool follow_path(struct analysis *analysis, struct path path)
{
    for (struct node *node = node_at(analysis, path.address);; node = node_after(analysis, node)) {
        bool has_frame = path.state.outermost || path.state.sp;
        /* Only a cold part is entered with a frame on the stack. The path stops there. */
        if (!holds(analysis, path.address) ||
            (node && node->starts_function && analysis->visited.count && has_frame)) {
            analysis->leaves |= has_frame;
            return !node || !node->called || path.state.outermost;
        }
        if (!node || ++analysis->steps > (size_t)8 * MAX_INSTRUCTIONS)
            return false;
        if (node->visited) {
            analysis->joins |= !node->accepted && node->order < analysis->known_visits;
            analysis->returns |= node->accepted && node->state.sp == path.state.sp;
            return agree(&node->state, &path.state);
        }
        node->visited = true;
        node->order = (uint32_t)analysis->visited.count;
        node->state = path.state;
        VEC_PUSH(&analysis->visited, (uint64_t)(node - analysis->nodes.items));
        if (!note_successors(analysis, node, path.state))
            return false;
        /* V8 gives up its frame and then moves the return address, before a tail call. */
        if (node->instruction->effect == EFFECT_CLOBBER_FP && path.state.fp == 8 &&
            path.state.saved_fp == 8 && analysis->arch->frame_record_on_top)
            return true;
        /* A switch to another stack, as in longjmp, ends the path but leaves it valid. */
        if (!path.state.outermost && !apply(&path.state, node))
            return node->instruction->effect == EFFECT_CLOBBER_SP;
        if (node->instruction->flow != FLOW_NEXT && node->instruction->flow != FLOW_BRANCH)
            return true;
        path.address += node->instruction->length;
    }
}

static void forget_visits(struct analysis *analysis, size_t kept)
{
    while (analysis->visited.count > kept)
        analysis->nodes.items[analysis->visited.items[--analysis->visited.count]].visited = false;
}

/* Follows a path and its branches as far as the next calls. */
static bool follow_branches(struct analysis *analysis, struct path path)
{
    analysis->branches.count = 0;
    bool valid = follow_path(analysis, path);
    while (valid && analysis->branches.count)
        valid = follow_path(analysis, analysis->branches.items[--analysis->branches.count]);
    return valid;
}

/* Whether another function starts right after a call, which therefore never returns. */
static bool starts_other_function(const struct analysis *analysis, uint64_t address)
{
    const struct node *node = node_at(analysis, address);
    while (node && node->instruction->padding && !node->visited && !node->starts_function)
        node = node_after(analysis, node);
    return !node || node->starts_function;
}

/* Calls come last, so that the code after one that never returns has been reached by then. */
static bool follow_all(struct analysis *analysis, struct path path)
{
    analysis->after_calls.count = 0;
    if (!follow_branches(analysis, path))
        return false;
    for (size_t i = 0; i < analysis->after_calls.count; i++) {
        struct path next = analysis->after_calls.items[i];
        size_t visits = analysis->visited.count, calls = analysis->after_calls.count;
        bool returns = analysis->returns;
        if (starts_other_function(analysis, next.address) || follow_branches(analysis, next))
            continue;
        /* The code after the call does not fit: either the call never returns, or no function
         * starts where this one was assumed to. Assume the first only on good evidence. */
        if (analysis->start.evidence < EVIDENCE_CALLED && !returns &&
            analysis->visited.count > visits)
            return false;
        forget_visits(analysis, visits);
        analysis->after_calls.count = calls;
        analysis->returns = returns;
    }
    return true;
}

/* The cases of a switch statement are the unvisited parts of a function that fit the frame state at
 * its indirect jump. */
static void follow_cases(struct analysis *analysis)
{
    const struct node *node = node_at(analysis, analysis->start.address);
    while (node && (node = node_after(analysis, node)) && !node->starts_function) {
        if (node->visited || node->instruction->padding || node->instruction->flow == FLOW_STOP)
            continue;
        size_t visits = analysis->visited.count;
        analysis->known_visits = visits;
        bool returned = analysis->returns;
        analysis->returns = analysis->joins = false;
        bool fits =
            follow_all(analysis, (struct path){node->instruction->address, analysis->at_table}) &&
            (analysis->returns || analysis->joins);
        analysis->returns = returned || (fits && analysis->returns);
        if (!fits) {
            forget_visits(analysis, visits);
            return;
        }
    }
}

/* Leaves the instructions of a well-formed function visited. */
static bool is_well_formed(struct analysis *analysis, struct start start)
{
    struct frame_state state = {.fp = OFFSET_UNKNOWN,
                                .outermost = start.evidence == EVIDENCE_ENTRY};
    analysis->start = start;
    analysis->visited.count = 0;
    analysis->returns = analysis->has_table = analysis->leaves = false;
    analysis->aligned_call = analysis->unaligned_call = false;
    bool valid = (state.outermost || analysis->arch->tracks_stack) &&
                 follow_all(analysis, (struct path){start.address, state});
    if (valid && analysis->has_table)
        follow_cases(analysis);
    /* A function that never returns is accepted if sp is aligned at each of its calls. */
    if (valid && (analysis->returns || start.evidence >= EVIDENCE_CALLED ||
                  (analysis->aligned_call && !analysis->unaligned_call && !analysis->leaves)))
        return true;
    forget_visits(analysis, 0);
    return false;
}

static bool accept_function(struct analysis *analysis, struct start start)
{
    bool valid = is_well_formed(analysis, start);
    VEC_EACH(index, &analysis->visited)
        analysis->nodes.items[*index].accepted = true;
    return valid;
}

/* Whether a function that nothing names may start at a node, by what comes before it. */
static bool may_start(const struct analysis *analysis, size_t index)
{
    const struct node *node = &analysis->nodes.items[index];
    if (node->visited || node->instruction->flow == FLOW_STOP ||
        (node->instruction->padding && node->instruction->address % 16))
        return false;
    return !index || !instruction_falls_through(node[-1].instruction) ||
           (node[-1].instruction->padding && !node->instruction->padding) ||
           ((node[-1].instruction->flow == FLOW_CALL || node[-1].instruction->padding) &&
            node->instruction->address % 16 == 0);
}

/* A function that only passes its arguments on has no return to prove it one. */
static bool is_forwarder(const struct analysis *analysis, const struct node *node)
{
    const struct node *first = analysis->nodes.items;
    if (node == first || !node[-1].instruction->padding || node->instruction->address % 16)
        return false;
    for (int i = 0;
         i < 8 && node && node->instruction->flow == FLOW_NEXT && !node->instruction->effect; i++)
        node = node_after(analysis, node);
    return node && node->instruction->flow == FLOW_INDIRECT_JUMP;
}

/* Marks where functions start, so that no path runs on into one after a call that never returns.
 * Unnamed ones are tried from the last to the first for the same reason. */
static void mark_functions(struct analysis *analysis)
{
    VEC_EACH(start, analysis->starts) {
        struct node *node = node_at(analysis, start->address);
        if (node && start->evidence == EVIDENCE_LABEL && is_forwarder(analysis, node))
            start->evidence = EVIDENCE_CALLED;
        if (node) {
            node->starts_function = start->evidence > EVIDENCE_LABEL;
            node->called = start->evidence == EVIDENCE_CALLED;
        }
    }
    VEC_EACH(node, &analysis->nodes) {
        struct node *target = node->instruction->flow == FLOW_BRANCH
                                  ? node_at(analysis, node->instruction->target)
                                  : NULL;
        if (target)
            target->branched_to = true;
    }
    for (size_t i = analysis->nodes.count; i--;) {
        struct node *node = &analysis->nodes.items[i];
        size_t before = i;
        while (before && analysis->nodes.items[before - 1].instruction->padding && i - before < 16)
            before--;
        if (node->starts_function || node->branched_to || !before || !may_start(analysis, i) ||
            analysis->nodes.items[before - 1].instruction->flow != FLOW_CALL)
            continue;
        node->starts_function =
            is_well_formed(analysis, (struct start){node->instruction->address, EVIDENCE_LABEL});
        forget_visits(analysis, 0);
    }
}

static bool same_state(const struct frame_state *a, const struct frame_state *b)
{
    return a->sp == b->sp && a->fp == b->fp && a->saved_fp == b->saved_fp &&
           a->fp_changed == b->fp_changed && a->outermost == b->outermost;
}

static void collect(const struct analysis *analysis, struct frame_ranges *ranges)
{
    VEC_EACH(node, &analysis->nodes) {
        struct frame_range *last = ranges->count ? VEC_LAST(ranges) : NULL;
        if (!node->visited || (last && node->instruction->address < last->end))
            continue;
        if (last && last->end == node->instruction->address &&
            same_state(&last->state, &node->state))
            last->end += node->instruction->length;
        else
            VEC_PUSH(ranges,
                     (struct frame_range){node->instruction->address,
                                          node->instruction->address + node->instruction->length,
                                          node->state});
    }
}

void stack_analyze(const struct arch *arch, struct span code, uint64_t address,
                   struct starts *starts, struct frame_ranges *ranges)
{
    struct analysis analysis = {.arch = arch, .code = code, .address = address, .starts = starts};
    decode_all(&analysis);
    mark_functions(&analysis);
    for (int evidence = EVIDENCE_ENTRY; evidence >= EVIDENCE_LABEL; evidence--) {
        VEC_EACH(start, starts) {
            /* Old linkers give a library its first function as an entry point. */
            if ((int)start->evidence == evidence && !accept_function(&analysis, *start) &&
                evidence == EVIDENCE_ENTRY)
                start->evidence = EVIDENCE_SYMBOL;
        }
    }
    for (size_t i = 0; i < analysis.nodes.count; i++)
        if (may_start(&analysis, i))
            accept_function(&analysis, (struct start){analysis.nodes.items[i].instruction->address,
                                                      EVIDENCE_LABEL});
    collect(&analysis, ranges);
    VEC_FREE(&analysis.decoded);
    VEC_FREE(&analysis.nodes);
    VEC_FREE(&analysis.visited);
    VEC_FREE(&analysis.branches);
    VEC_FREE(&analysis.after_calls);
}
