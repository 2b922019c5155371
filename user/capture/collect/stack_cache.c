#include "capture/collect/stack_cache.h"

#define CACHE_SIZE ((size_t)128 << 20)

static void release(void *stack)
{
    stack_release(stack);
}

struct cache stack_cache_empty(void)
{
    return (struct cache){.limit = CACHE_SIZE, .destroy = release};
}

struct stack *stack_cache_get(struct cache *cache, const struct text *key)
{
    return stack_hold(cache_get(cache, key->data, key->length));
}

struct stack *stack_cache_put(struct cache *cache, const struct text *key, struct stack *stack)
{
    return cache_put(cache, key->data, key->length, stack_hold(stack),
                     2 * key->length + sizeof(*stack) + stack->count * sizeof(struct frame));
}

void stack_key_add_frames(struct text *key, const struct frame *frames, size_t count,
                          enum stack_end end)
{
    const uint64_t head[] = {count, end};
    text_append(key, head, sizeof(head));
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &frames[i];
        uint64_t object = frame->object ? frame->object->serial : 0;
        const uint64_t words[] = {object << 2 | (uint64_t)frame->exact << 1 | frame->guessed,
                                  frame->address, frame->runtime_address};
        text_append(key, words, sizeof(words));
    }
}

void stack_key_add(struct text *key, const struct stack *stack)
{
    text_add_char(key, stack != NULL);
    if (stack)
        stack_key_add_frames(key, stack->frames, stack->count, stack->end);
}
