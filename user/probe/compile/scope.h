/* What names mean at one place. */
#pragma once

#include "probe/compile/typed_location.h"
#include "probe/plan/planner.h"

struct variable {
    char *name;
    bool is_parameter;
    bool needs_prologue; /* it is not to be had before the function has stored it */
    struct typed_location location;
};

struct scope {
    struct plan_state *state;
    struct point *point; /* NULL for a tracepoint or timer */
    struct types *types;
    const struct arch *arch;
    const struct btf *btf;
    bool user;
    bool has_registers;
    bool returns;
    /* Leaves the link-time address that `anchor` has at run time. */
    struct fragment pc;
    uint64_t anchor;
    const char *watched; /* a watchpoint's address, by name */

    VEC(struct variable) variables;
    bool has_parameters, has_locals; /* whether they were looked for */
    struct type *result;
    bool plain_arguments;
    bool wants_prologue; /* a value that was asked for has `needs_prologue` */
};

struct scope scope_of_point(struct plan_state *state, struct point *point);
/* One that has only the kernel's globals, until variables are added. */
struct scope scope_of_kernel(struct plan_state *state);
void scope_guard(struct scope *scope);

RETURNS_NONNULL struct variable *scope_add(struct scope *scope, const char *name,
                                           bool is_parameter);
/* Fill in `variables`. The first reads no DWARF where BTF will do. */
void scope_load_parameters(struct scope *scope);
void scope_load_locals(struct scope *scope);
/* The parameters, only if BTF has them. For a scope that has loaded nothing yet. */
bool scope_load_from_btf(struct scope *scope);
/* A variable, or with "@" a global; arg0 and the like; a register. False if there is none. */
bool scope_find(struct scope *scope, const char *name, struct typed_location *location);
/* Gives the value of one of `variables`. False for NULL. */
bool scope_take(struct scope *scope, const struct variable *variable,
                struct typed_location *location);
bool scope_find_enumerator(struct scope *scope, const char *name, uint64_t *value);
/* What the function returns, for a site at its return. */
void scope_result(struct scope *scope, struct typed_location *location);
/* Says that there is no such name, and which there are. */
RETURNS_NONNULL struct error *scope_explain_unknown(struct scope *scope, const char *name);
/* Says why nothing is known of the variables at the scope's point. */
RETURNS_NONNULL struct error *scope_explain_undescribed(const struct scope *scope);
/* The run-time address of something in the scope's binary. */
struct fragment scope_address(const struct scope *scope, struct binary *binary, uint64_t address);

/* ---- location.c ---- */

/* Where DWARF says that a variable is. Returns false if that holds only after the prologue. */
bool dwarf_location_of(const struct scope *scope, struct binary *binary, Dwarf_Die *variable,
                       struct typed_location *location);

/* ---- convention.c ---- */

/* Hands out the places in which the calling convention puts parameters. */
struct convention {
    const struct scope *scope;
    unsigned registers, floats, stack_words;
    bool lost; /* a parameter came whose place is not known */
};

struct convention convention_start(const struct scope *scope, struct type *result);
/* False if the place is unknown, or a register that cannot be read. */
bool convention_next(struct convention *convention, struct type *type,
                     struct typed_location *location);
/* Whether a result of this type is all in the result register. */
bool convention_in_one_register(const struct arch *arch, struct type *type);
/* The word that argN names. */
struct fragment convention_word(const struct scope *scope, unsigned index);

/* ---- usdt.c ---- */

void usdt_add_arguments(struct scope *scope);
