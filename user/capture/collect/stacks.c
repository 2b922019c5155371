#include "capture/collect/stacks.h"

#include "base/map.h"
#include "base/notice.h"
#include "capture/collect/kernel_stack.h"
#include "event/decode.h"
#include "unwind/walk.h"

#define MAX_CACHED_STACKS 65536
#define MAX_WAITING_PAGES 8192

struct waiting_page {
    struct stack_page *page;
    bool old;
};

struct cached_stack {
    struct stack *stack;
    bool used;
};

struct stacks {
    struct stack_sources sources;
    struct map cache; /* by what it was made from */
    struct text key;
    VEC(struct waiting_page) pages;
    struct frames frames;
};

/* A walk of one copied stack. */
struct copy {
    struct stacks *stacks;
    const struct hit_head *hit;
    const struct stack_page *last;
};

struct stacks *stacks_new(struct stack_sources sources)
{
    struct stacks *stacks = NEW(struct stacks);
    stacks->sources = sources;
    return stacks;
}

static void free_cached(void *data)
{
    stack_release(((struct cached_stack *)data)->stack);
    free(data);
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    map_clear(&stacks->cache, free_cached);
    text_guard(&stacks->key);
    VEC_EACH(waiting, &stacks->pages)
        free(waiting->page);
    VEC_FREE(&stacks->pages);
    VEC_FREE(&stacks->frames);
    free(stacks);
}

/* Drops the pages of one copy or, for NULL, those that have waited since the last such call. */
static void drop_pages(struct stacks *stacks, const uint32_t *copy)
{
    size_t kept = 0;
    VEC_EACH(waiting, &stacks->pages) {
        if (copy ? waiting->page->copy == *copy : waiting->old)
            free(waiting->page);
        else
            stacks->pages.items[kept++] =
                (struct waiting_page){waiting->page, waiting->old || !copy};
    }
    stacks->pages.count = kept;
}

void stacks_add_page(struct stacks *stacks, const struct stack_page *page)
{
    if (stacks->pages.count >= MAX_WAITING_PAGES)
        drop_pages(stacks, NULL);
    VEC_PUSH(&stacks->pages, (struct waiting_page){.page = xmemdup(page, sizeof(*page))});
}

static bool read_copy(void *context, uint64_t address, void *bytes, size_t size)
{
    struct copy *copy = context;
    for (uint8_t *out = bytes; size;) {
        for (size_t i = copy->stacks->pages.count;
             !copy->last || address - copy->last->address >= STACK_PAGE;) {
            if (!i--)
                return false;
            if (copy->stacks->pages.items[i].page->copy == copy->hit->copy)
                copy->last = copy->stacks->pages.items[i].page;
        }
        size_t offset = address - copy->last->address,
               part = size < STACK_PAGE - offset ? size : STACK_PAGE - offset;
        memcpy(out, copy->last->bytes + offset, part);
        out += part;
        address += part;
        size -= part;
    }
    return true;
}

static struct code_location locate_code(void *context, uint64_t address)
{
    const struct copy *copy = context;
    const struct stack_sources *sources = &copy->stacks->sources;
    const struct mapping *mapping =
        address_spaces_find(sources->spaces, copy->hit->pid, copy->hit->time, address);
    if (!mapping)
        return (struct code_location){CODE_NONE, NULL, address};
    if (mapping->kind == MAPPING_GENERATED)
        return (struct code_location){CODE_GENERATED, mapping->object, address};
    uint64_t offset = address - mapping->start + mapping->offset, linked;
    if (mapping->kind == MAPPING_UNREADABLE)
        return (struct code_location){CODE_UNREADABLE, mapping->object, offset};
    if (!segments_address_of(&mapping->object->segments, offset, &linked))
        return (struct code_location){CODE_NONE, NULL, address};
    unwind_tables_request(sources->tables, mapping->file, copy->hit->time);
    return (struct code_location){CODE_FILE, mapping->object, linked};
}

/* A link-time address for a file offset. A return address may lie just past its segment. */
static bool place_frame(const struct stack_sources *sources, uint64_t word, struct frame *frame)
{
    const struct file *file =
        files_by_id(sources->files, (uint32_t)((word & FRAME_PAYLOAD) >> OFFSET_BITS));
    uint64_t offset = word & ((UINT64_C(1) << OFFSET_BITS) - 1);
    if (!file ||
        !segments_address_of(&file->object->segments, offset - !frame->exact, &frame->address))
        return false;
    frame->object = file->object;
    frame->address += !frame->exact;
    frame->runtime_address += offset;
    return true;
}

static enum stack_end decode_frames(struct stacks *stacks, const struct hit_head *hit,
                                    const uint64_t *words)
{
    uint64_t bias = 0;
    for (const uint64_t *word = words; word < words + hit->key.user_words; word++) {
        struct frame frame = {.runtime_address = bias,
                              .exact = *word & FRAME_EXACT,
                              .guessed = *word & FRAME_GUESSED};
        if (*word & FRAME_BIAS) {
            bias = (uint64_t)sign_extend(*word, 60);
            continue;
        }
        if (*word & FRAME_ANONYMOUS) {
            frame.object = address_spaces_generated_code(stacks->sources.spaces, hit->key.pid);
            frame.address = frame.runtime_address = *word & FRAME_PAYLOAD;
        } else if (!place_frame(&stacks->sources, *word, &frame)) {
            return END_NO_MAPPING;
        }
        VEC_PUSH(&stacks->frames, frame);
    }
    if (hit->key.user == USER_IN_EXEC)
        return END_IN_EXEC;
    return hit->key.user == USER_COMPLETE ? END_COMPLETE : END_MAX_STACK;
}

static enum stack_end finish_copy(struct stacks *stacks, const struct hit_head *hit,
                                  const uint64_t *words)
{
    struct copy_head head = {0};
    size_t size = (size_t)hit->key.user_words * sizeof(*words);
    memcpy(&head, words, size < sizeof(head) ? size : sizeof(head));
    struct copy copy = {stacks, hit, NULL};
    struct walk_source source = {arch_host(), &head, read_copy, locate_code, &copy};
    enum stack_end end = walk_stack(&source, stacks->sources.max_stack, &stacks->frames);
    drop_pages(stacks, &hit->copy);
    return end;
}

/* A return probe fires in the caller. Like every other probe's, its stack starts with the function.
 */
static enum stack_end put_function_first(struct stacks *stacks, const struct site *site,
                                         enum stack_end end)
{
    struct frames *frames = &stacks->frames;
    VEC_RESERVE(frames, frames->count + 1);
    memmove(frames->items + 1, frames->items, frames->count++ * sizeof(struct frame));
    frames->items[0] = (struct frame){site->object, site->address, .exact = true};
    if (frames->count > 1)
        frames->items[1].exact = false;
    if (frames->count <= stacks->sources.max_stack)
        return end;
    frames->count--;
    return END_MAX_STACK;
}

static enum stack_end user_frames(struct stacks *stacks, const struct hit_head *hit,
                                  const uint64_t *words, const struct site *site)
{
    stacks->frames.count = 0;
    enum stack_end end = hit->key.user == USER_COPIED ? finish_copy(stacks, hit, words)
                                                      : decode_frames(stacks, hit, words);
    if (site->kind == SITE_URETPROBE)
        end = put_function_first(stacks, site, end);
    VEC_EACH(frame, &stacks->frames)
        if (stacks->sources.counting)
            frame->runtime_address = 0;
    return end;
}

static void start_key(struct stacks *stacks, uint64_t kind, uint64_t detail)
{
    stacks->key.length = 0;
    text_append(&stacks->key, (uint64_t[]){kind, detail}, 2 * sizeof(uint64_t));
}

/* The cache's entry for the key; its stack is NULL if it is new. */
static struct cached_stack *cached(struct stacks *stacks)
{
    if (stacks->cache.count >= MAX_CACHED_STACKS)
        map_clear(&stacks->cache, free_cached);
    struct map_entry *entry = map_entry(&stacks->cache, stacks->key.data, stacks->key.length);
    if (!entry->value)
        entry->value = NEW(struct cached_stack);
    struct cached_stack *found = entry->value;
    found->used = true;
    return found;
}

static struct stack *user_stack(struct stacks *stacks, const struct hit_head *hit,
                                const uint64_t *words, const struct site *site)
{
    const struct frames *frames = &stacks->frames;
    enum stack_end end = END_COMPLETE;
    bool copied = hit->key.user == USER_COPIED;
    if (copied) {
        end = user_frames(stacks, hit, words, site);
        start_key(stacks, USER_COPIED, end);
        VEC_EACH(frame, frames)
            text_append(&stacks->key,
                        (uint64_t[]){(frame->object ? frame->object->serial : 0) << 2 |
                                         (uint64_t)frame->exact << 1 | frame->guessed,
                                     frame->address, frame->runtime_address},
                        3 * sizeof(uint64_t));
    } else {
        const struct object *generated =
            hit->key.pid ? address_spaces_generated_code(stacks->sources.spaces, hit->key.pid)
                         : NULL;
        start_key(stacks, (uint64_t)hit->key.site << 8 | hit->key.user,
                  generated ? generated->serial : 0);
        text_append(&stacks->key, words, hit->key.user_words * sizeof(*words));
    }
    struct cached_stack *entry = cached(stacks);
    if (!entry->stack) {
        if (!copied)
            end = user_frames(stacks, hit, words, site);
        entry->stack = stack_new(frames->items, frames->count, end);
    }
    return stack_hold(entry->stack);
}

static struct stack *kernel_stack(struct stacks *stacks, const struct hit_head *hit,
                                  const uint64_t *words, const struct site *site)
{
    uint64_t link = site->offset ? 0 : hit->key.link;
    start_key(stacks, (uint64_t)hit->key.site << 8 | USER_NONE, link);
    text_append(&stacks->key, words, hit->key.kernel_words * sizeof(*words));
    struct cached_stack *entry = cached(stacks);
    if (!entry->stack)
        entry->stack = kernel_stack_new(stacks->sources.kernel, site, words, hit->key.kernel_words,
                                        link, stacks->sources.max_stack);
    /* A module may go and another take its addresses, so these are never kept for long. */
    entry->used = false;
    return stack_hold(entry->stack);
}

static struct stack *named_addresses(struct stacks *stacks, const struct hit_head *hit,
                                     const uint64_t *words, const struct site *site)
{
    SCOPED(vec) struct numbers addresses = {0};
    values_user_addresses(
        site->layout, (struct span){(const uint8_t *)words, hit->key.value_words * sizeof(*words)},
        &addresses);
    stacks->frames.count = 0;
    VEC_EACH(address, &addresses) {
        struct frame frame = {.runtime_address = *address, .exact = true};
        frame.object = address_spaces_find_data(stacks->sources.spaces, hit->key.pid, hit->time,
                                                *address, &frame.address);
        VEC_PUSH(&stacks->frames, frame);
    }
    return stack_new(stacks->frames.items, stacks->frames.count, END_COMPLETE);
}

void stacks_fill(struct stacks *stacks, const struct hit_head *hit, const uint64_t *words,
                 struct item *item)
{
    const struct hit_key *key = &hit->key;
    if (item->site->entry.flags & SITE_NEEDS_PID)
        item->named = named_addresses(stacks, hit, words, item->site);
    if (key->kernel_words)
        item->kernel = kernel_stack(stacks, hit, words + key->value_words, item->site);
    if (key->user != USER_NONE)
        item->user =
            user_stack(stacks, hit, words + key->value_words + key->kernel_words, item->site);
    if (key->user == USER_COPIED && !hit->pid)
        notice_once(NOTICE_WARNING, "processes outside stacktap's PID namespace have no pid here, "
                                    "and their user frames have no names\n"
                                    "to see them, run stacktap in the host's PID namespace");
}

static bool drop_unused(struct map_entry *entry, void *context)
{
    (void)context;
    struct cached_stack *cached_stack = entry->value;
    bool unused = !cached_stack->used;
    cached_stack->used = false;
    if (unused)
        free_cached(cached_stack);
    return unused;
}

void stacks_sweep(struct stacks *stacks)
{
    map_sweep(&stacks->cache, drop_unused, NULL);
    drop_pages(stacks, NULL);
}
