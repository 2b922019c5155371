#include "probe/compile/variables.h"

#include <dwarf.h>

#include "base/glob.h"
#include "probe/compile/convention.h"
#include "probe/compile/dwarf_location.h"
#include "probe/compile/usdt_arguments.h"
#include "probe/locate/die.h"

#define MAX_VARIABLES 1024

#define MAX_BLOCK_DEPTH 64

#define DW_AT_go_is_result DW_AT_variable_parameter

bool scope_load_from_btf(struct scope *scope)
{
    struct point *point = scope->point;
    if (scope->user || !point->entry || !point->symbol || point_is_clone(point))
        return false;
    /* BTF describes only one of the functions that share a name. */
    if (!point->unique && point_find_function(point))
        return false;
    const struct btf *btf = environment_btf(scope->environment, point->binary->module);
    struct type *function =
        btf ? type_of_btf_function(scope->types, btf, point->symbol->name) : NULL;
    if (!function)
        return false;
    scope->has_parameters = true;
    scope->result = type_target(function);
    struct convention convention = convention_start(scope, scope->result);
    scope->plain_arguments = !convention.registers;
    VEC_EACH(parameter, type_members(function)) {
        scope->plain_arguments &=
            type_is_scalar(parameter->type) && convention.registers < scope->arch->argument_count;
        if (parameter->type->kind != TYPE_VOID)
            convention_next(&convention, parameter->type,
                            &scope_add(scope, parameter->name ?: "", true)->location);
    }
    return true;
}

/* The DIE of one copy of a function that stands for a variable of the function as written. */
static Dwarf_Die concrete_variable(Dwarf_Die *function, Dwarf_Die *written)
{
    CHILD_DIES(child, function)
        if (die_origin(&child).addr == written->addr)
            return child;
    return *written;
}

static bool follows_c_convention(struct point *point)
{
    Dwarf_Die origin = die_origin(&point->function), root;
    int language = dwarf_diecu(&origin, &root, NULL, NULL) ? dwarf_srclang(&root) : -1;
    return point->entry && !point->go && language != DW_LANG_Rust && !point_is_clone(point) &&
           !dwarf_hasattr_integrate(&point->function, DW_AT_calling_convention);
}

static void load_dwarf_parameters(struct scope *scope)
{
    struct point *point = scope->point;
    struct types *types = environment_types(scope->environment, point->binary);
    Dwarf_Die origin = die_origin(&point->function);
    scope->result = point->go ? NULL : type_of_die(types, &point->function);
    struct convention convention = convention_start(scope, scope->result ?: type_void(types));
    convention.lost |= !follows_c_convention(point);
    CHILD_DIES(written, &origin) {
        convention.lost |= dwarf_tag(&written) == DW_TAG_GNU_formal_parameter_pack;
        if (dwarf_tag(&written) != DW_TAG_formal_parameter ||
            scope->variables.count > MAX_VARIABLES)
            continue;
        if (point->go && die_flag(&written, DW_AT_go_is_result)) {
            if (!scope->result)
                scope->result = type_of_die(types, &written);
            continue;
        }
        Dwarf_Die die = concrete_variable(&point->function, &written);
        struct variable *variable = scope_add(scope, dwarf_diename(&die) ?: "", true);
        struct typed_location conventional;
        bool by_convention = convention_next(&convention, type_of_die(types, &die), &conventional);
        /* DWARF may leave out the unused parts of a structure. */
        if (dwarf_location_of(scope, point->binary, &die, &variable->location) &&
            !(by_convention && variable->location.type->kind == TYPE_STRUCT &&
              variable->location.pieces[0].size &&
              fragment_status(&variable->location.pieces[0].code) == VALUE_OK))
            continue;
        variable->needs_prologue =
            !by_convention &&
            fragment_status(&variable->location.pieces[0].code) == VALUE_UNAVAILABLE;
        if (by_convention)
            variable->location = conventional;
    }
}

void scope_load_parameters(struct scope *scope)
{
    if (scope->has_parameters || !scope->point)
        return;
    scope->has_parameters = true;
    if (scope->point->marker_arguments)
        usdt_add_arguments(scope);
    else if (!scope_load_from_btf(scope) && point_find_function(scope->point))
        load_dwarf_parameters(scope);
}

static void add_local(struct scope *scope, Dwarf_Die *die, bool shadows)
{
    const char *name = dwarf_diename(die);
    if (!name || dwarf_hasattr(die, DW_AT_declaration) || scope->variables.count > MAX_VARIABLES ||
        glob_matches_any("__func__ __PRETTY_FUNCTION__ __FUNCTION__ __UNIQUE_ID* .* ~*", name))
        return;
    struct variable *variable = scope_variable(scope, name);
    if (variable && !shadows)
        return;
    if (!variable)
        variable = scope_add(scope, name, false);
    dwarf_location_of(scope, scope->point->binary, die, &variable->location);
}

static void add_block(struct scope *scope, Dwarf_Die *block, unsigned depth)
{
    Dwarf_Die origin = die_origin(block);
    CHILD_DIES(child, block)
        if (dwarf_tag(&child) == DW_TAG_variable)
            add_local(scope, &child, depth);
    CHILD_DIES(child, &origin)
        if (dwarf_tag(&child) == DW_TAG_variable)
            add_local(scope, &child, false);
    CHILD_DIES(child, block)
        if (dwarf_tag(&child) == DW_TAG_lexical_block && depth < MAX_BLOCK_DEPTH &&
            dwarf_haspc(&child, scope->point->address) > 0)
            add_block(scope, &child, depth + 1);
}

void scope_load_locals(struct scope *scope)
{
    scope_load_parameters(scope);
    if (scope->has_locals || !scope->point)
        return;
    scope->has_locals = true;
    if (!scope->returns && point_find_function(scope->point))
        add_block(scope, &scope->point->function, 0);
}
