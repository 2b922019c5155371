/* Puts a site's program together: the condition, the network filter, and then the values. */
#include <errno.h>

#include "probe/compile/compiler.h"

#define MAX_TUPLES 4

struct tuple_source {
    const char *key;
    enum cast_kind kind;
    bool asked; /* it is among the values already */
    struct typed_location location;
};

struct tuple_sources {
    VEC_FIELDS(struct tuple_source);
};

static void compiler_guard(struct compiler *compiler)
{
    VEC_FREE(&compiler->on_entry);
    VEC_FREE(&compiler->on_hit);
    layout_free(compiler->layout);
}

static void offer_tuple(struct tuple_sources *tuples, struct tuple_source *tuple)
{
    struct fragment code = location_value(&tuple->location);
    if ((tuple->kind == CAST_SOCKET || tuple->kind == CAST_PACKET) && tuples->count < MAX_TUPLES &&
        fragment_status(&code) == VALUE_OK)
        VEC_PUSH(tuples, *tuple);
}

static void find_variable_tuples(struct compiler *compiler, struct tuple_sources *tuples)
{
    struct scope *scope = compiler->scope;
    VEC_EACH(variable, &scope->variables) {
        struct tuple_source tuple = {.key = variable->name, .location = variable->location};
        tuple.location.on_entry = scope->returns;
        tuple.kind = net_tuple_kind_of(scope, tuple.key, &tuple.location);
        VEC_EACH(request, &compiler->probe->requests)
            tuple.asked |= !strcmp(request->key, tuple.key);
        /* Of two packets, the first is the one that the function is about. */
        bool repeats = false;
        VEC_EACH(other, tuples)
            repeats |= other->kind == tuple.kind;
        if (!repeats)
            offer_tuple(tuples, &tuple);
    }
}

/* The parameters; failing that, the values that were asked for; and within a function, locals. */
static void find_tuples(struct compiler *compiler, struct tuple_sources *tuples)
{
    struct scope *scope = compiler->scope;
    scope_load_parameters(scope);
    find_variable_tuples(compiler, tuples);
    if (tuples->count)
        return;
    VEC_EACH(request, &compiler->probe->requests) {
        struct tuple_source tuple = {.key = request->key, .asked = true};
        if (!succeeded(evaluate(compiler, request->expression, NULL, &tuple.location)))
            continue;
        tuple.kind = request->expression->cast ?: net_tuple_kind_of(scope, "", &tuple.location);
        offer_tuple(tuples, &tuple);
    }
    if (!tuples->count && scope->point && !scope->point->entry) {
        scope_load_locals(scope);
        find_variable_tuples(compiler, tuples);
    }
}

static struct error *refuse_filter(const struct compiler *compiler, const char *reason)
{
    const struct point *point = compiler->scope->point;
    struct error *error =
        error_usage("%s cannot apply to %s: %s",
                    compiler->scope->state->options.net_filter ? "--net" : "--netns",
                    point && point->name ? point->name : compiler->probe->place, reason);
    error->code = ENOTSOCK;
    return error;
}

static void add_net_test(struct compiler *compiler, const struct typed_location *last)
{
    struct typed_location accepted = {.on_entry = last->on_entry};
    struct fragment code = fragment_of((struct op){.code = OP_NET});
    location_set(&accepted, type_integer(compiler->scope->types, 8, false), &code, false);
    code = compiler_number(compiler, &accepted);
    compiler_emit(&compiler->on_hit, &code);
    VEC_PUSH(&compiler->on_hit, (struct op){.code = OP_REQUIRE});
}

static struct error *add_tuples(struct compiler *compiler, uint32_t *flags)
{
    const struct plan_state *state = compiler->scope->state;
    bool filters = state->options.net_filter || state->options.by_netns;
    if (compiler->scope->user || (!filters && !state->options.wants_tuples))
        return NULL;
    SCOPED(vec) struct tuple_sources tuples = {0};
    find_tuples(compiler, &tuples);
    const struct tuple_source *last = NULL;
    for (enum cast_kind kind = CAST_SOCKET; kind <= CAST_PACKET; kind++) {
        VEC_EACH(tuple, &tuples) {
            /* A packet's identity would make every hit a stack of its own. */
            bool shown = filters && !tuple->asked && !state->options.counting;
            if (tuple->kind != kind)
                continue;
            values_add_net_tuple(compiler, shown ? tuple->key : NULL, &tuple->location, kind);
            last = tuple;
        }
    }
    if (last)
        *flags |= SITE_HAS_TUPLE;
    if (!filters)
        return NULL;
    if (!last)
        return error_hint(refuse_filter(compiler, "it has no socket or packet"),
                          "if a value leads to one, ask for it, as in req->sk or arg1:skb");
    if (last->kind == CAST_SOCKET && state->filter_reads_packet)
        return refuse_filter(compiler, "it has a socket and no packet, so the filter may test only "
                                       "the protocol, addresses and ports");
    add_net_test(compiler, &last->location);
    *flags |= SITE_CONDITIONAL;
    return NULL;
}

static bool fetches(const struct ops *ops, uint32_t slot)
{
    VEC_EACH(op, ops)
        if (op->code == OP_FETCH && op->slot == slot)
            return true;
    return false;
}

static void append_ops(struct ops *ops, const struct ops *more)
{
    VEC_EACH(op, more)
        VEC_PUSH(ops, *op);
}

/* Puts the two halves of a return probe between what saves and recalls the value area. */
static void link_halves(struct compiler *compiler, const struct call_link *link)
{
    bool timed = fetches(&compiler->on_hit, DURATION_SLOT);
    bool needs_pc =
        fetches(&compiler->on_hit, ENTRY_PC_SLOT) || fetches(&compiler->on_entry, ENTRY_PC_SLOT);
    if (!timed && !needs_pc && !link->required && !compiler->on_entry.count)
        return;
    struct ops entry = {0}, hit = {0};
    const struct op clock = {.code = OP_CLOCK}, store = {.code = OP_STORE, .slot = DURATION_SLOT};
    struct fragment pc = fragment_register(compiler->scope->arch, compiler->scope->arch->pc);
    fragment_add(&pc, (struct op){.code = OP_STORE, .slot = ENTRY_PC_SLOT});
    if (needs_pc)
        compiler_emit(&entry, &pc);
    append_ops(&entry, &compiler->on_entry);
    if (timed)
        compiler_emit(&entry, &(struct fragment){2, {clock, store}});
    compiler_emit(&entry, &link->entry_key);
    VEC_PUSH(&entry, (struct op){.code = OP_SAVE});

    compiler_emit(&hit, &link->return_key);
    VEC_PUSH(&hit, (struct op){.code = OP_RECALL});
    if (timed)
        compiler_emit(
            &hit,
            &(struct fragment){
                4,
                {clock, {.code = OP_FETCH, .slot = DURATION_SLOT}, {.code = OP_SUBTRACT}, store}});
    append_ops(&hit, &compiler->on_hit);
    VEC_FREE(&compiler->on_entry);
    VEC_FREE(&compiler->on_hit);
    compiler->on_entry = entry;
    compiler->on_hit = hit;
}

static int depth_change(uint8_t code)
{
    if (code <= OP_NET)
        return 1;
    if (code <= OP_BUCKET || code == OP_SWAP)
        return 0;
    return code == OP_SAVE || code == OP_RECALL ? -2 : -1;
}

static bool is_argument_slot(const struct arch *arch, uint32_t slot)
{
    for (size_t i = 0; i < arch->argument_count; i++)
        if (arch->registers[arch->arguments[i]].slot == slot)
            return true;
    return false;
}

static struct error *install(const struct compiler *compiler, const struct ops *ops,
                             struct site *site)
{
    const struct scope *scope = compiler->scope;
    int depth = 0, deepest = 0;
    site->reads_arguments = site->kind == SITE_KPROBE && scope->point->entry;
    site->plain_arguments = site->reads_arguments && scope->plain_arguments;
    VEC_EACH(each, ops) {
        struct op op = *each;
        if (op.slot & SCRATCH)
            op.slot = op.slot - SCRATCH + compiler->values_size;
        depth += depth_change(op.code);
        deepest = depth > deepest ? depth : deepest;
        site->reads_user_memory |= op.flags & OP_USER;
        site->reads_arguments &= op.code != OP_REGISTER || is_argument_slot(scope->arch, op.slot);
        if (op.code == OP_REQUIRE || op.code == OP_RECALL)
            site->entry.flags |= SITE_CONDITIONAL;
        VEC_PUSH(&site->ops, op);
    }
    site->entry.op_count = (uint32_t)ops->count;
    site->entry.values_size = compiler->values_size;
    site->entry.scratch_size = ops->count ? compiler->values_size + compiler->scratch_size : 0;
    if (site->entry.scratch_size > MAX_VALUES_SIZE || ops->count > MAX_OPS)
        return error_new("%s: too many values for one probe; a hit has room for %d bytes, and a "
                         "string takes %d",
                         compiler->probe->place, MAX_VALUES_SIZE, MAX_STRING + 24);
    if (deepest > MACHINE_DEPTH)
        return error_new("%s: an expression is nested too deeply", compiler->probe->place);
    return NULL;
}

static struct error *add_condition(struct compiler *compiler, const struct site *site)
{
    TRY(condition_compile(compiler, compiler->probe->condition));
    VEC_PUSH(&compiler->on_hit, (struct op){.code = OP_REQUIRE});
    if (compiler->cannot_hold && (!compiler->scope->wants_prologue || compiler->scope->returns))
        return error_hint(error_new("the condition needs a value that is optimized out or "
                                    "unavailable at %s",
                                    site->description),
                          "'stacktap list --vars' shows what each place has");
    return NULL;
}

struct error *program_compile(const struct probe *probe, struct scope *scope, struct site *site,
                              const struct call_link *link)
{
    SCOPED(compiler)
    struct compiler compiler = {.probe = probe, .scope = scope, .layout = NEW(struct value_layout)};
    compiler.layout->references = 1;
    scope->returns = link;
    if (link && !link->same_site) {
        compiler.has_entry = true;
        compiler.scratch_size = 2 * NUMBER_SLOT;
        scope->pc = fragment_of((struct op){.code = OP_FETCH, .slot = ENTRY_PC_SLOT});
    }
    if (site->kind == SITE_KPROBE && scope->point->entry && scope->point->unique)
        scope_load_from_btf(scope);
    if (probe->condition)
        TRY(add_condition(&compiler, site));
    if (site->kind != SITE_PROFILE)
        TRY(add_tuples(&compiler, &site->entry.flags));
    TRY(values_add_requests(&compiler));
    VEC_EACH(field, &compiler.layout->fields)
        if (field->format == FIELD_SYMBOL && field->user)
            site->entry.flags |= SITE_NEEDS_PID;
    if (link && compiler.has_entry) {
        link_halves(&compiler, link);
        link->entry->entry.flags |= SITE_SILENT;
        TRY(install(&compiler, &compiler.on_entry, link->entry));
    }
    site->entry.guard = compiler.guard;
    site->layout = TAKE(compiler.layout);
    return install(&compiler, &compiler.on_hit, site);
}

void program_copy(const struct site *site, struct site *copy)
{
    VEC_EACH(op, &site->ops)
        VEC_PUSH(&copy->ops, *op);
    copy->entry = site->entry;
    copy->reads_user_memory = site->reads_user_memory;
    copy->layout = site->layout;
    copy->layout->references++;
}
