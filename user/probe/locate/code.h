/* What the machine code of a function shows: where its instructions start and where they lead. */
#pragma once

#include "probe/locate/binary.h"

struct step {
    uint64_t address;
    struct instruction instruction;
};

struct steps {
    VEC_FIELDS(struct step);
};

bool code_decode(const struct binary *binary, uint64_t address, struct instruction *instruction);
/* Decodes from the start of the extent, and returns whether it reached the end. */
bool code_sweep(const struct binary *binary, struct extent extent, struct steps *steps);
/* Fails unless an instruction provably starts at the address. */
MUST_CHECK struct error *code_check_boundary(const struct binary *binary, uint64_t address);
/* The first instruction that takes a breakpoint and runs exactly when the one at `address` does,
 * with the stack unchanged; or 0. */
uint64_t code_first_probeable(const struct binary *binary, uint64_t address);
/* Where a Go function goes on once its stack is known to be big enough. What comes before runs
 * again when the stack has grown. */
uint64_t code_after_stack_check(const struct binary *binary, uint64_t start);
/* Whether the function at `from` has a direct call or jump to `to`. */
bool code_refers_to(const struct binary *binary, uint64_t from, uint64_t to);
/* Whether some instruction jumps to the address. */
bool steps_jump_to(const struct steps *steps, uint64_t address);
/* Whether control that arrives at `later` has, as a rule, just been at one of `earlier`. True if
 * the code does not tell. */
bool steps_follow(const struct steps *steps, const struct numbers *earlier, uint64_t later);
