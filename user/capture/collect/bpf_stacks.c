#include "capture/collect/bpf_stacks.h"

#include "capture/collect/stack_cache.h"
#include "event/decode.h"

struct bpf_stacks {
    const struct request *request;
    const struct files *files;
    struct address_spaces *spaces;
    /* By BPF's words. A stack holds its files, so their ids keep their meaning while it is here. */
    struct cache cache;
    struct text key;
    struct frames frames;
};

struct bpf_stacks *bpf_stacks_new(const struct request *request, const struct files *files,
                                  struct address_spaces *spaces)
{
    struct bpf_stacks *stacks = NEW(struct bpf_stacks);
    *stacks = (struct bpf_stacks){request, files, spaces, .cache = stack_cache_empty()};
    return stacks;
}

void bpf_stacks_free(struct bpf_stacks *stacks)
{
    if (!stacks)
        return;
    cache_guard(&stacks->cache);
    text_guard(&stacks->key);
    VEC_FREE(&stacks->frames);
    free(stacks);
}

/* Turns a file offset into a link-time address. A return address may lie just past its segment. */
static bool locate_frame(const struct files *files, uint64_t word, struct frame *frame)
{
    const struct file *file = files_by_id(files, (uint32_t)((word & FRAME_PAYLOAD) >> OFFSET_BITS));
    uint64_t offset = word & ((UINT64_C(1) << OFFSET_BITS) - 1);
    if (!file ||
        !segments_address_of(&file->object->segments, offset - !frame->exact, &frame->address))
        return false;
    frame->object = file->object;
    frame->address += !frame->exact;
    frame->runtime_address += offset;
    return true;
}

static enum stack_end decode_frames(struct bpf_stacks *stacks, const struct hit_key *key,
                                    const uint64_t *words, struct object *generated)
{
    uint64_t bias = 0;
    stacks->frames.count = 0;
    for (const uint64_t *word = words; word < words + key->user_words; word++) {
        struct frame frame = {.runtime_address = bias,
                              .exact = *word & FRAME_EXACT,
                              .guessed = *word & FRAME_GUESSED};
        if ((*word & FRAME_MAP_SIZE) == FRAME_MAP_SIZE)
            continue;
        if (*word & FRAME_BIAS) {
            bias = (uint64_t)sign_extend(*word, 60);
            continue;
        }
        if (*word & FRAME_ANONYMOUS) {
            frame.object = generated;
            frame.address = frame.runtime_address = *word & FRAME_PAYLOAD;
        } else if (!locate_frame(stacks->files, *word, &frame)) {
            return END_NO_MAPPING;
        }
        VEC_PUSH(&stacks->frames, frame);
    }
    if (key->user == USER_IN_EXEC)
        return END_IN_EXEC;
    return key->user == USER_COMPLETE ? END_COMPLETE : END_MAX_STACK;
}

/* The moment of the JIT that has some of the frames, held for the caller; or NULL. */
static struct object *find_jit(struct bpf_stacks *stacks, const struct hit_key *key,
                               const uint64_t *words)
{
    /* Every key lies in a hit_head, whose time is 0 for hits that were counted together. */
    const struct hit_head *hit = (const void *)((const char *)key - offsetof(struct hit_head, key));
    for (size_t i = 0; key->pid && i < key->user_words; i++) {
        if ((words[i] & FRAME_MAP_SIZE) != FRAME_ANONYMOUS)
            continue;
        uint64_t last = words[key->user_words - 1];
        return address_spaces_generated_code(stacks->spaces, key->pid, hit->time,
                                             words[i] & FRAME_PAYLOAD, jit_noted_size(last));
    }
    return NULL;
}

struct stack *bpf_stacks_decode(struct bpf_stacks *stacks, const struct hit_key *key,
                                const uint64_t *frames, const struct site *site)
{
    SCOPED(object) struct object *generated = find_jit(stacks, key, frames);
    bool adds_frame = site->kind == SITE_URETPROBE;
    const uint64_t head[] = {(generated ? generated->serial : 0) << 8 | key->user,
                             adds_frame ? site->object->serial : 0, adds_frame ? site->address : 0};
    stacks->key.length = 0;
    text_append(&stacks->key, head, sizeof(head));
    text_append(&stacks->key, frames, key->user_words * sizeof(*frames));
    struct stack *stack = stack_cache_get(&stacks->cache, &stacks->key);
    if (stack)
        return stack;
    enum stack_end decoded = decode_frames(stacks, key, frames, generated);
    enum stack_end end = user_frames_finish(&stacks->frames, decoded, site, stacks->request);
    stack = stack_new(stacks->frames.items, stacks->frames.count, end);
    /* A stack that was cut short does not hold all the files that its key names. */
    if (decoded == END_NO_MAPPING || end != decoded)
        return stack;
    return stack_cache_put(&stacks->cache, &stacks->key, stack);
}

struct stack *bpf_stacks_locate_values(struct bpf_stacks *stacks, const struct hit_head *hit,
                                       struct span values, const struct site *site)
{
    SCOPED(vec) struct numbers addresses = {0};
    values_user_addresses(site->layout, values, &addresses);
    stacks->frames.count = 0;
    VEC_EACH(address, &addresses) {
        struct frame frame = {.runtime_address = *address, .exact = true};
        frame.object = address_spaces_find_data(stacks->spaces, hit->key.pid, hit->time, *address,
                                                &frame.address);
        VEC_PUSH(&stacks->frames, frame);
    }
    return stack_new(stacks->frames.items, stacks->frames.count, END_COMPLETE);
}

void bpf_stacks_expire(struct bpf_stacks *stacks)
{
    cache_expire(&stacks->cache);
}
