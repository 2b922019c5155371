/* Caches of struct stack, so that equal hits share one. Each is bounded by the memory of its stacks
 * and keys. A cached stack holds its files open, so the owner must call cache_expire regularly.
 */
#pragma once

#include "base/cache.h"
#include "base/text.h"
#include "event/stack.h"

struct cache stack_cache_empty(void);
/* The stack of that key, held for the caller; or NULL. */
struct stack *stack_cache_get(struct cache *cache, const struct text *key);
/* Holds the stack for the cache, and returns it. */
struct stack *stack_cache_put(struct cache *cache, const struct text *key, struct stack *stack);

/* Append bytes that differ for any two stacks that differ. The second accepts NULL. */
void stack_key_add_frames(struct text *key, const struct frame *frames, size_t count,
                          enum stack_end end);
void stack_key_add(struct text *key, const struct stack *stack);
