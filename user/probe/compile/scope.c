#include "probe/compile/scope.h"

struct scope scope_of_kernel(struct environment *environment)
{
    return (struct scope){.environment = environment,
                          .types = environment_types(environment, NULL),
                          .arch = arch_host()};
}

struct scope scope_of_point(struct environment *environment, struct point *point)
{
    return (struct scope){.environment = environment,
                          .point = point,
                          .types = environment_types(environment, NULL),
                          .arch = point->binary->arch,
                          .user = !point->binary->kernel,
                          .has_registers = true,
                          .pc = fragment_register(point->binary->arch, point->binary->arch->pc),
                          .anchor = point->address};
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

struct variable *scope_variable(const struct scope *scope, const char *name)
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
