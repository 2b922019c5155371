#include "capture/collect/copied_stacks.h"

#include "base/notice.h"
#include "base/thread.h"
#include "capture/collect/stack_cache.h"
#include "capture/collect/user_frames.h"
#include "unwind/walk.h"

struct copied_stacks {
    const struct request *request;
    struct unwind_tables *tables;
    struct tracker *tracker;
    struct cache cache; /* by frames */
    struct text key;
    struct frames frames;
};

struct walk_context {
    const struct copied_stacks *stacks;
    const struct stack_copy *copy;
    const struct item *item;
};

struct copied_stacks *copied_stacks_new(const struct request *request, struct unwind_tables *tables,
                                        struct tracker *tracker)
{
    struct copied_stacks *stacks = NEW(struct copied_stacks);
    *stacks = (struct copied_stacks){request, tables, tracker, .cache = stack_cache_empty()};
    return stacks;
}

void copied_stacks_free(struct copied_stacks *stacks)
{
    if (!stacks)
        return;
    cache_guard(&stacks->cache);
    text_guard(&stacks->key);
    VEC_FREE(&stacks->frames);
    free(stacks);
}

static bool read_stack(void *context, uint64_t address, void *bytes, size_t size)
{
    return stack_copy_read(((const struct walk_context *)context)->copy, address, bytes, size);
}

static struct code_location locate_code(void *context, uint64_t address)
{
    const struct walk_context *walk = context;
    const struct mapping *mapping = snapshot_find(walk->copy->mappings, address);
    if (!mapping) {
        if (walk->item->pid)
            tracker_request_refresh(walk->stacks->tracker, walk->item->pid);
        return (struct code_location){CODE_NONE, NULL, address};
    }
    if (mapping->kind == MAPPING_GENERATED)
        return (struct code_location){CODE_GENERATED, mapping->object, address};
    uint64_t offset = address - mapping->start + mapping->offset, linked;
    if (mapping->kind == MAPPING_UNREADABLE)
        return (struct code_location){CODE_UNREADABLE, mapping->object, offset};
    if (!segments_address_of(&mapping->object->segments, offset, &linked))
        return (struct code_location){CODE_NONE, NULL, address};
    unwind_tables_request(walk->stacks->tables, mapping->file, walk->item->time);
    return (struct code_location){CODE_FILE, mapping->object, linked};
}

struct stack *copied_stacks_unwind(struct copied_stacks *stacks, const struct stack_copy *copy,
                                   const struct item *item)
{
    ASSERT_THREAD(THREAD_UNWINDER);
    if (!item->pid)
        notice_once(NOTICE_WARNING, "processes outside stacktap's PID namespace have no pid here, "
                                    "and their user frames have no names\n"
                                    "to see them, run stacktap in the host's PID namespace");
    struct frames *frames = &stacks->frames;
    struct walk_context context = {stacks, copy, item};
    struct walk_source source = {arch_host(), &copy->head, read_stack, locate_code, &context};
    frames->count = 0;
    enum stack_end end = walk_stack(&source, stacks->request->max_stack, frames);
    end = user_frames_finish(frames, end, item->site, stacks->request);

    stacks->key.length = 0;
    stack_key_add_frames(&stacks->key, frames->items, frames->count, end);
    struct stack *stack = stack_cache_get(&stacks->cache, &stacks->key);
    if (stack)
        return stack;
    return stack_cache_put(&stacks->cache, &stacks->key,
                           stack_new(frames->items, frames->count, end));
}

void copied_stacks_expire(struct copied_stacks *stacks)
{
    cache_expire(&stacks->cache);
}
