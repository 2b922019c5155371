/* Random well-formed programs for the stack machine.
 *
 * Each operation is evaluated as it is added, so the generator knows what is on the stack. That
 * lets it turn any result into a chosen address, divisor or shift by adding an OP_OFFSET.
 */
#pragma once

#include "evaluator.h"

/* The user memory that programs aim at: readable or not, and above all the edges of its pages. */
struct target_pages {
    uint64_t address, page_size, count;
};

struct random_program {
    struct op ops[MAX_OPS];
    uint32_t count;
    uint32_t values_size;       /* what its slots take */
    struct evaluation expected; /* the state after its last operation */
};

/* The same seed gives the same sequence on every machine. */
uint64_t random_next(uint64_t *seed);

/* A random number, most often one at which arithmetic tends to go wrong. */
uint64_t random_edge_number(uint64_t *seed);

/* Makes a program of exactly `length` operations, from 2 to MAX_OPS. */
void generate_program(struct random_program *program, uint32_t length, uint64_t *seed,
                      const struct machine_inputs *inputs, const struct target_pages *pages);
