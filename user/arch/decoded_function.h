/* The instructions of a function, or of a range of code that may hold several, and the control flow
 * between them. */
#pragma once

#include "arch/arch.h"
#include "base/vec.h"

/* Sorted by address. A zeroed one is empty, and SCOPED(vec) frees one. */
struct decoded_function {
    VEC_FIELDS(struct instruction);
};

/* Linear sweep: appends each instruction that starts from `start` up to `end`, where `code` holds
 * the bytes from `start` on. Returns false if it stopped at bytes that are no instruction. */
bool decoded_sweep(struct decoded_function *function, const struct arch *arch, struct span code,
                   uint64_t start, uint64_t end);
/* Recursive descent: fills an empty function with at most `limit` instructions of `code`, which
 * lies at `address`. It decodes from each of `roots` and from each direct target in the code. */
void decoded_descend(struct decoded_function *function, const struct arch *arch, struct span code,
                     uint64_t address, const struct numbers *roots, size_t limit);

/* The instruction that starts at the address, or NULL. */
const struct instruction *decoded_at(const struct decoded_function *function, uint64_t address);
/* The instruction that starts where one of the function's ends, or NULL. */
const struct instruction *decoded_next(const struct decoded_function *function,
                                       const struct instruction *instruction);
/* Whether a direct jump or branch of the function has that target. */
bool decoded_jumps_to(const struct decoded_function *function, uint64_t address);
/* Whether `later` comes after the instructions at `earlier`: either every path from the entry to it
 * passes one of them, or one of them reaches it with no backward jump. Also true if no instruction
 * starts at `later`. */
bool decoded_follows(const struct decoded_function *function, const struct numbers *earlier,
                     uint64_t later);

/* Whether the next instruction in memory may be the next one of the function to run. */
static inline bool instruction_falls_through(const struct instruction *instruction)
{
    return instruction->flow == FLOW_NEXT || instruction->flow == FLOW_CALL ||
           instruction->flow == FLOW_BRANCH;
}
