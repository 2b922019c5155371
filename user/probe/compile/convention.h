/* Where C's calling convention puts parameters. BTF has no locations, and code that is built
 * without optimization has only those that hold after the prologue. */
#pragma once

#include "probe/compile/scope.h"

/* The registers and stack words that the parameters so far have used. */
struct convention {
    const struct scope *scope;
    unsigned registers, floats, stack_words;
    bool lost; /* a parameter came whose location is not known, so no later one is */
};

struct convention convention_start(const struct scope *scope, struct type *result);
/* Gives the next parameter's location. False if that is unknown, or a register that cannot be read.
 */
bool convention_next(struct convention *convention, struct type *type,
                     struct typed_location *location);
/* Whether a result of this type is all in the result register. */
bool convention_in_one_register(const struct arch *arch, struct type *type);
/* The word that argN names. */
struct fragment convention_word(const struct scope *scope, unsigned index);
