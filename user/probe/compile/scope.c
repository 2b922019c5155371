#include "probe/compile/scope.h"

#include <dwarf.h>

#include "base/glob.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "object/elf_tables.h"
#include "probe/locate/dies.h"

#define MAX_VARIABLES 1024
#define MAX_BLOCK_DEPTH 64
#define DW_AT_go_is_result DW_AT_variable_parameter

struct scope scope_of_kernel(struct plan_state *state)
{
    return (struct scope){.state = state, .types = state->types, .arch = arch_host()};
}

struct scope scope_of_point(struct plan_state *state, struct point *point)
{
    struct scope scope = {.state = state,
                          .point = point,
                          .types = state->types,
                          .arch = point->binary->arch,
                          .user = !point->binary->kernel,
                          .has_registers = true,
                          .pc = fragment_register(point->binary->arch, point->binary->arch->pc),
                          .anchor = point->address};
    if (point->marker_arguments)
        usdt_add_arguments(&scope);
    return scope;
}

void scope_guard(struct scope *scope)
{
    VEC_EACH(variable, &scope->variables)
        free(variable->name);
    VEC_FREE(&scope->variables);
}

struct variable *scope_add(struct scope *scope, const char *name, bool is_parameter)
{
    VEC_RESERVE(&scope->variables, scope->variables.count + 1);
    struct variable *variable = &scope->variables.items[scope->variables.count++];
    *variable = (struct variable){
        .name = xstrdup(name), .is_parameter = is_parameter, .location.user = scope->user};
    return variable;
}

static struct variable *variable_named(const struct scope *scope, const char *name)
{
    VEC_EACH(variable, &scope->variables)
        if (!strcmp(variable->name, name))
            return variable;
    return NULL;
}

struct fragment scope_address(const struct scope *scope, struct binary *binary, uint64_t address)
{
    if (binary->kernel)
        return binary_runtime_address(binary, address, &address)
                   ? fragment_constant(address)
                   : fragment_failure(VALUE_UNAVAILABLE);
    struct fragment code = scope->pc;
    fragment_offset(&code, (int64_t)(address - scope->anchor));
    return code;
}

/* ---- Parameters and locals ---- */

bool scope_load_from_btf(struct scope *scope)
{
    struct point *point = scope->point;
    if (scope->user || !point->entry || !point->symbol || point_is_clone(point))
        return false;
    /* BTF describes only one of the functions that share a name. */
    if (!point->unique && point_find_function(point))
        return false;
    const struct btf *btf = planner_btf(scope->state, point->binary->module);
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
    struct types *types = binary_types(point->binary);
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
            scope->result = scope->result ?: type_of_die(types, &written);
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
    if (!scope_load_from_btf(scope) && point_find_function(scope->point))
        load_dwarf_parameters(scope);
}

static void add_local(struct scope *scope, Dwarf_Die *die, bool shadows)
{
    const char *name = dwarf_diename(die);
    if (!name || dwarf_hasattr(die, DW_AT_declaration) || scope->variables.count > MAX_VARIABLES ||
        glob_matches_any("__func__ __PRETTY_FUNCTION__ __FUNCTION__ __UNIQUE_ID* .* ~*", name))
        return;
    struct variable *variable = variable_named(scope, name);
    if (variable && !shadows)
        return;
    dwarf_location_of(scope, scope->point->binary, die,
                      &(variable ?: scope_add(scope, name, false))->location);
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

/* ---- Globals ---- */

/* A program may have its own copy of a library's variable, which the library then reaches through
 * its global offset table. */
static void follow_interposition(const struct scope *scope, struct binary *binary, const char *name,
                                 struct typed_location *location)
{
    struct elf_file *file = binary->kernel ? NULL : symbolizer_program(binary->symbolizer);
    const struct section *got = file ? elf_section(file, ".got") : NULL;
    const struct symbol *own = got ? binary_symbol(binary, name, SYMBOL_DATA) : NULL;
    if (!own)
        return;
    struct elf_symbols symbols = elf_symbols_of(file, SHT_DYNSYM);
    struct cursor table = elf_cursor(file, elf_named_bytes(file, ".rela.dyn"));
    for (struct elf_relocation entry; elf_next_relocation(&table, &entry);) {
        struct elf_symbol symbol = elf_symbol_at(&symbols, entry.symbol);
        if (symbol.type != STT_OBJECT || symbol.address != own->address || entry.addend ||
            entry.offset - got->address >= got->header.sh_size)
            continue;
        struct fragment code = scope_address(scope, binary, entry.offset);
        fragment_add(&code, (struct op){OP_LOAD, OP_USER, 8, 0, 0});
        location_set(location, location->type, &code, true);
        return;
    }
}

static Dwarf_Die *near_die(struct scope *scope, const struct binary *binary)
{
    struct point *point = scope->point;
    return point && point->binary == binary && point_find_function(point) ? &point->function : NULL;
}

static bool find_global_in(struct scope *scope, struct binary *binary, const char *name,
                           struct typed_location *location)
{
    Dwarf_Die die;
    if (dies_find_definition(binary, near_die(scope, binary), DW_TAG_variable, name, &die)) {
        dwarf_location_of(scope, binary, &die, location);
        if (dwarf_hasattr_integrate(&die, DW_AT_external))
            follow_interposition(scope, binary, name, location);
        return true;
    }
    const struct symbol *symbol = binary_symbol(binary, name, SYMBOL_DATA);
    if (!symbol)
        return false;
    struct fragment address = scope_address(scope, binary, symbol->address);
    uint64_t size = symbol->size == 1 || symbol->size == 2 || symbol->size == 4 ? symbol->size : 8;
    *location = (struct typed_location){.user = scope->user, .untyped = true};
    location_set(location, type_integer(scope->types, size, true), &address, true);
    follow_interposition(scope, binary, name, location);
    return true;
}

static bool find_global(struct scope *scope, const char *name, struct typed_location *location)
{
    struct binary *own = scope->point ? scope->point->binary : NULL;
    if (own && find_global_in(scope, own, name, location))
        return true;
    struct kernel *kernel = scope->state->options.kernel;
    return (!own || own->module) && kernel &&
           find_global_in(scope, planner_binary(scope->state, kernel_object(kernel)), name,
                          location);
}

/* ---- Names ---- */

bool scope_take(struct scope *scope, const struct variable *variable,
                struct typed_location *location)
{
    if (!variable)
        return false;
    *location = variable->location;
    location->on_entry = scope->returns;
    location->is_errno |=
        !scope->user && glob_matches_any("err error ret retval rc", variable->name);
    scope->wants_prologue |= variable->needs_prologue;
    return true;
}

/* On entry it is an argument word, with the type of the parameter that is in it. Elsewhere, and in
 * a copy that has no convention, only the parameter of that number means anything. */
static bool find_argument(struct scope *scope, unsigned index, struct typed_location *location)
{
    struct point *point = scope->point;
    scope_load_parameters(scope);
    const struct variable *nth =
        index < scope->variables.count && scope->variables.items[index].is_parameter
            ? &scope->variables.items[index]
            : NULL;
    if (!point || point->marker_arguments || point->inlined || scope->watched)
        return scope_take(scope, nth, location);
    if (nth && (!point->entry || point_is_clone(point)))
        return scope_take(scope, nth, location);
    struct fragment word = convention_word(scope, index);
    *location =
        (struct typed_location){.user = scope->user, .on_entry = scope->returns, .untyped = true};
    location_set(location, type_integer(scope->types, 8, true), &word, false);
    VEC_EACH(variable, &scope->variables) {
        const struct piece *piece = &variable->location.pieces[0];
        if (variable->is_parameter && type_is_scalar(variable->location.type) &&
            !piece->in_memory && piece->code.count == 1 && word.ops[0].code == OP_REGISTER &&
            word.count == 1 && !memcmp(&piece->code.ops[0], &word.ops[0], sizeof(struct op)))
            return scope_take(scope, variable, location);
    }
    return true;
}

bool scope_find(struct scope *scope, const char *name, struct typed_location *location)
{
    if (*name == '%') {
        uint8_t number = arch_register_named(scope->arch, name + 1, strlen(name + 1));
        struct fragment code = fragment_register(scope->arch, number);
        *location = (struct typed_location){.user = scope->user, .is_hex = true};
        location_set(location, type_integer(scope->types, 8, false), &code, false);
        return number != NO_REGISTER && scope->has_registers;
    }
    if (*name == '@')
        return find_global(scope, name + 1, location);
    uint64_t index;
    /* Inside a function, a local may hide a parameter. */
    bool is_inside = scope->point && !scope->point->entry && !scope->point->inlined;
    (is_inside ? scope_load_locals : scope_load_parameters)(scope);
    if (scope_take(scope, variable_named(scope, name), location))
        return true;
    if (starts_with(name, "arg") && parse_number(name + 3, &index) && index < 32)
        return find_argument(scope, (unsigned)index, location);
    /* perf probe counts from 1. */
    if (starts_with(name, "$arg") && parse_number(name + 4, &index) && index - 1 < 32)
        return find_argument(scope, (unsigned)index - 1, location);
    if (*name == '$')
        return false;
    scope_load_locals(scope);
    return scope_take(scope, variable_named(scope, name), location) ||
           find_global(scope, name, location);
}

bool scope_find_enumerator(struct scope *scope, const char *name, uint64_t *value)
{
    struct binary *binary = scope->point ? scope->point->binary : NULL;
    const struct btf *btf =
        scope->user ? NULL : planner_btf(scope->state, binary ? binary->module : NULL);
    for (uint32_t id = 1; btf && id < btf__type_cnt(btf); id++) {
        if (!btf_is_any_enum(btf__type_by_id(btf, id)))
            continue;
        VEC_EACH(enumerator, type_enumerators(type_of_btf(scope->types, btf, id))) {
            *value = enumerator->value;
            if (!strcmp(enumerator->name, name))
                return true;
        }
    }
    Dwarf_Die die;
    if (!binary ||
        !dies_find_definition(binary, near_die(scope, binary), DW_TAG_enumerator, name, &die))
        return false;
    *value = die_number(&die, DW_AT_const_value, 0);
    return true;
}

void scope_result(struct scope *scope, struct typed_location *location)
{
    scope_load_parameters(scope);
    /* Functions in assembly have no type in DWARF. */
    bool typed = scope->result && (scope->result->kind != TYPE_VOID || scope->variables.count);
    struct type *type = typed ? scope->result : type_integer(scope->types, 8, true);
    struct fragment code = convention_in_one_register(scope->arch, type)
                               ? fragment_register(scope->arch, scope->arch->result)
                               : fragment_failure(VALUE_UNAVAILABLE);
    *location =
        (struct typed_location){.user = scope->user, .untyped = !typed, .is_errno = !scope->user};
    location_set(location, type, &code, false);
}

static struct error *explain_register(const struct scope *scope, const char *name)
{
    if (!scope->has_registers)
        return error_new("a tracepoint has fields, not registers");
    SCOPED(text) struct text list = {0};
    for (size_t i = 0; i < scope->arch->register_count; i++) {
        const char *names = scope->arch->registers[i].names;
        if (*names)
            text_printf(&list, " %%%.*s", (int)strcspn(names, " "), names);
    }
    return error_hint(error_new("%s has no register %s", scope->arch->name, name), "registers:%s",
                      text_string(&list));
}

struct error *scope_explain_undescribed(const struct scope *scope)
{
    struct binary *binary = scope->point->binary;
    return symbolizer_units(binary->symbolizer)
               ? error_new("the debug information of %s does not describe this code", binary->name)
               : symbolizer_explain_no_dwarf(binary->symbolizer);
}

struct error *scope_explain_unknown(struct scope *scope, const char *name)
{
    if (*name == '%')
        return explain_register(scope, name);
    if (*name == '$')
        return error_hint(error_usage("%s means nothing here", name),
                          "there are $retval and $duration at a %%return, and $params and $vars "
                          "as whole values");
    scope_load_locals(scope);
    struct point *point = scope->point;
    SCOPED(suggestions) struct suggestions near = {.wanted = name};
    SCOPED(text) struct text list = {0};
    VEC_EACH(variable, &scope->variables) {
        suggestions_offer(&near, variable->name);
        if (*variable->name && list.length < 1000)
            text_add_listed(&list, " ", variable->name);
    }
    struct error *error =
        error_new("%s has no %s '%s'", point && point->name ? point->name : "this place",
                  point ? "variable" : "field", name);
    error = suggestions_hint(&near, error);
    if (list.length)
        error = error_hint(error, "in scope: %s", text_string(&list));
    if (point && !point->has_function && !scope->watched) {
        SCOPED(error) struct error *why = scope_explain_undescribed(scope);
        error = error_hint(error, "%s\narg0, arg1 and registers need no debug information",
                           why->message);
    }
    return error;
}
