/* Hardware watchpoints on global variables. */
#include <dwarf.h>

#include "probe/compile/program.h"
#include "probe/locate/dies.h"

struct error *watch_find_points(struct binary *binary, const struct probe *probe,
                                struct points *points)
{
    SCOPED(matcher) struct matcher matcher = matcher_of(probe->function);
    VEC_EACH(symbol, symbolizer_symbols(binary->symbolizer)) {
        SCOPED(heap)
        char *name =
            symbol->kind == SYMBOL_DATA ? matcher_try_symbol(&matcher, symbol->name) : NULL;
        if (!name)
            continue;
        if (symbol->size && probe->offset >= symbol->size)
            return error_new("%s has only 0x%jx bytes", name, (uintmax_t)symbol->size);
        struct point *point = points_add(points, binary, symbol->address + probe->offset, name);
        if (point)
            point->symbol = symbol;
    }
    return NULL;
}

/* The scalar that starts at an offset into a type, or NULL. */
static struct type *scalar_at(struct type *type, uint64_t offset)
{
    for (int depth = 0; depth < 32 && type && !type_is_scalar(type); depth++) {
        struct type *inner = NULL;
        if (type->kind == TYPE_ARRAY && type_target(type)->size) {
            inner = type_target(type);
            offset %= inner->size;
        }
        VEC_EACH(member, type_members(type)) {
            if (inner || member->bit_size || offset - member->bit_offset / 8 >= member->type->size)
                continue;
            inner = member->type;
            offset -= member->bit_offset / 8;
        }
        type = inner;
    }
    return type && type_is_scalar(type) && !offset ? type : NULL;
}

/* A watchpoint covers 1, 2, 4 or 8 bytes, aligned to their size. */
static struct type *watched_type(struct scope *scope, const struct point *point)
{
    uint64_t offset = point->address - point->symbol->address;
    struct type *type = NULL;
    Dwarf_Die die;
    if (dies_find_definition(point->binary, NULL, DW_TAG_variable, point->name, &die))
        type = type_of_die(binary_types(point->binary), &die);
    type = type && type->size == point->symbol->size ? scalar_at(type, offset) : NULL;
    if (type && !(type->size & (type->size - 1)) && !(point->address % type->size))
        return type;
    uint64_t size = 8;
    while (point->address % size || (point->symbol->size && offset + size > point->symbol->size))
        size /= 2;
    return type_integer(scope->types, size, true);
}

struct error *watch_add_site(struct plan *plan, unsigned probe, struct point *point)
{
    SCOPED(site) struct site *site = site_new(plan, probe, SITE_WATCH, point);
    SCOPED(scope) struct scope scope = scope_of_point(plan->state, point);
    SCOPED(heap)
    char *name =
        xformat("%s+0x%jx", point->name, (uintmax_t)(point->address - point->symbol->address));
    if (point->binary->kernel && !site->runtime_address)
        return error_new("the kernel hides the address of %s; see kernel.kptr_restrict",
                         point->name);
    scope.has_parameters = scope.has_locals = true;
    scope.pc = fragment_of((struct op){.code = OP_WATCHED});
    scope.watched = name;
    struct type *type = watched_type(&scope, point);
    location_set(&scope_add(&scope, "value", true)->location, type, &scope.pc, true);
    site->watch_size = (unsigned)type->size;
    TRY(program_compile(plan->state->probes.items[probe], &scope, site, NULL));
    sites_commit(plan, TAKE(site));
    return NULL;
}
