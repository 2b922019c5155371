/* Turns what BPF says of a hit's stacks into struct stack, finishing the walk where BPF could not.
 * For the thread that drains the ring.
 */
#pragma once

#include "capture/collect/queue.h"
#include "capture/collect/unwind_tables.h"
#include "process/address_spaces.h"

struct stack_sources {
    struct kernel *kernel;
    struct files *files;
    struct address_spaces *spaces;
    struct unwind_tables *tables;
    size_t max_stack;
    bool counting;
};

struct stacks;

RETURNS_NONNULL struct stacks *stacks_new(struct stack_sources sources);
void stacks_free(struct stacks *stacks);

/* Keeps a copy until its hit comes. */
void stacks_add_page(struct stacks *stacks, const struct stack_page *page);
/* Sets the item's stacks. `words` follow the hit's key, and `time` is 0 for a counted hit. */
void stacks_fill(struct stacks *stacks, const struct hit_head *hit, const uint64_t *words,
                 struct item *item);
/* Lets go of stacks that are only cached, and of pages whose hit was lost. */
void stacks_sweep(struct stacks *stacks);
