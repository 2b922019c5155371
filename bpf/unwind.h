/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Walks a user stack by the tables that user space compiled.
 *
 * The stack is read in bulk into a window, and rules come from a direct-mapped cache in front of
 * the tables. run_of_frames takes the common frame in a few instructions and hands everything else
 * to one_frame. On any doubt the walk ends as USER_COPIED, and user space does it again.
 */
#pragma once

#include "mappings.h"
#include "threads.h"

#define RUN_LENGTH 24
#define WALKING 0

#define FRAME_POINTER_RULE                                                                 \
    (RULE_PLAIN | RULE_GUESSED | FP_AT_CFA << RULE_FP_SHIFT | BASE_FP << RULE_BASE_SHIFT | \
     0xfffULL << RULE_RETURN_SHIFT | 0xffeULL << RULE_SAVED_FP_SHIFT | 16ULL << RULE_CFA_SHIFT)

static __always_inline struct cached_rule *cache_entry(struct cached_rule *cache, __u64 frame)
{
    return &cache[frame * 0x9e3779b97f4a7c15 >> (64 - RULE_CACHE_BITS)];
}

/* The last row that starts at or before the offset, with no branch for the verifier to follow. */
static __always_inline __u64 search_page(const struct table_page *page, __u64 offset)
{
    __u64 row = 0;
#pragma unroll
    for (int round = 0; round < 9; round++) {
        __u64 step = round ? 256 >> round : PAGE_ROWS - 256;
        row += step * OPAQUE(OPAQUE(page->start[row + step] - offset - 1) >> 63);
    }
    return page->rule[row];
}

/* Leaves the rule of a frame in s->walk.value. */
GLOBAL search_table(struct scratch *s, __u64 frame)
{
    if (!s)
        return 0;
    struct page_key key = {(__u32)(frame >> OFFSET_BITS), 0};
    s->walk.value = RULE_MISS;
    for (int level = 0; level < TABLE_LEVELS; level++) {
        const struct table_page *page = bpf_map_lookup_elem(&pages, &key);
        if (!page)
            return 0;
        __u64 rule = search_page(page, (__u32)frame);
        if (RULE_KIND(rule) != RULE_PAGE) {
            s->walk.value = rule;
            return 0;
        }
        key.page = (__u32)RULE_CFA(rule);
    }
    return 0;
}

static __always_inline __u64 find_rule(struct scratch *s, __u64 frame)
{
    struct cached_rule *cache = entry_of(&rule_cache, 0);
    if (!cache)
        return RULE_MISS;
    volatile struct cached_rule *entry = cache_entry(cache, frame);
    __u64 rule = entry->rule;
    if ((entry->check ^ rule) == frame)
        return rule;
    search_table(s, frame);
    rule = s->walk.value;
    if (rule != RULE_MISS) {
        entry->rule = rule;
        entry->check = frame ^ rule;
    }
    return rule;
}

/* Reads as much as is likely to be there, and failing that, to the end of the page. */
GLOBAL move_window(struct scratch *s, __u64 address)
{
    if (!s)
        return false;
    /* The frame's other saved registers lie just below. */
    __u64 start = (address - 64) & ~7ULL, rest_of_page = STACK_PAGE - (address & (STACK_PAGE - 1));
    if (start < (address & ~(STACK_PAGE - 1ULL)))
        start = address & ~(STACK_PAGE - 1ULL);
    __u64 size = OPAQUE(s->walk.top > address + 8 ? s->walk.top - start : 0);
    if (size > WINDOW_SIZE)
        size = WINDOW_SIZE;
    s->walk.window_size = 0;
    if (!size || bpf_probe_read_user(s->window, size, (void *)start)) {
        size = OPAQUE(address - start + rest_of_page);
        if (size > WINDOW_SIZE || bpf_probe_read_user(s->window, size, (void *)start))
            return false;
    }
    s->walk.window_start = start;
    s->walk.window_size = size & ~7ULL;
    return true;
}

static __always_inline bool window_word(const struct scratch *s, __u64 address, __u64 *word)
{
    __u64 offset = address - s->walk.window_start;
    *word = *(const __u64 *)&s->window[OPAQUE(offset) & (WINDOW_SIZE - 8)];
    return offset < s->walk.window_size && !(offset & 7);
}

static __always_inline bool stack_word(struct scratch *s, __u64 address, __u64 *word)
{
    return window_word(s, address, word) ||
           (move_window(s, address) && window_word(s, address, word));
}

static __always_inline void add_word(struct scratch *s, __u64 word)
{
    s->words[OPAQUE(s->word_count++) & (RECORD_WORDS - 1)] = word;
}

static __always_inline bool base_of(struct scratch *s, __u64 rule, bool innermost, __u64 *base)
{
    __u64 which = RULE_BASE(rule);
    if (which == BASE_GOROUTINE) {
        find_goroutine(s);
        s->walk.top = s->copy.goroutine_top;
        *base = s->copy.goroutine_sp;
    } else if (which >= BASE_FP) {
        *base = which == BASE_SP ? s->walk.sp : s->walk.fp;
    } else {
        *base = innermost ? s->registers[which] : 0;
    }
    return *base;
}

GLOBAL comes_after_call(__u64 address)
{
    __u8 before[8];
    return !bpf_probe_read_user(before, sizeof(before), (void *)(address - 8)) &&
           follows_call(before);
}

static __always_inline bool cross_signal(struct scratch *s, __u64 rule, __u64 base)
{
    s->walk.flags = FRAME_EXACT;
    if (!stack_word(s, base + (__u64)RULE_FP_AT(rule), &s->walk.fp) ||
        !stack_word(s, base + (__u64)RULE_CFA(rule), &s->walk.sp) ||
        !stack_word(s, base + (__u64)RULE_RETURN_AT(rule), &s->walk.pc))
        return false;
    s->walk.top = stack_top(current_task(), s->walk.sp);
    return true;
}

/* Moves the walk on to the caller. */
GLOBAL apply_rule(struct scratch *s, __u64 rule)
{
    __u64 base, pc = 0;
    if (!s)
        return false;
    bool innermost = s->walk.frames == 1;
    if (!base_of(s, rule, innermost, &base))
        return false;
    if (RULE_KIND(rule) == RULE_SIGNAL)
        return cross_signal(s, rule, base);
    if ((rule & RULE_GUESSED) && ((base & 7) || base - s->walk.sp > MAX_GUESSED_FRAME))
        return false;
    __u64 cfa = base + (__u64)RULE_CFA(rule);
    if (RULE_KIND(rule) == RULE_DEREF) {
        if (!stack_word(s, cfa, &cfa))
            return false;
        cfa += 8 * RULE_EXTRA(rule);
    }
    if (rule & RULE_LINK) {
#ifdef SLOT_LINK
        pc = innermost ? s->registers[SLOT_LINK] : 0;
#endif
    } else if (!stack_word(s, cfa + (__u64)RULE_RETURN_AT(rule), &pc)) {
        return false;
    }
    if (RULE_FP(rule) == FP_LOST)
        s->walk.fp = 0;
    else if (RULE_FP(rule) != FP_SAME &&
             !stack_word(s,
                         (RULE_FP(rule) == FP_AT_FP ? s->walk.fp : cfa) + (__u64)RULE_FP_AT(rule),
                         &s->walk.fp))
        return false;
    __u64 sp = cfa + (__u64)CALLER_SP;
    /* Go's clock calls switch stacks and keep the way back in the frame pointer. */
    bool may_switch =
        RULE_BASE(rule) == BASE_GOROUTINE || (RULE_BASE(rule) == BASE_FP && !(rule & RULE_GUESSED));
    if (!may_switch && sp < s->walk.sp + !(rule & RULE_LINK))
        return false;
    s->walk.sp = sp;
    s->walk.pc = pc & RETURN_ADDRESS_MASK;
    s->walk.flags =
        (rule & RULE_INTERRUPTED ? FRAME_EXACT : 0) | (rule & RULE_GUESSED ? FRAME_GUESSED : 0);
    if ((rule & RULE_GUESSED) && s->walk.current.tag != FRAME_ANONYMOUS)
        return comes_after_call(s->walk.pc);
    return pc != 0;
}

/* Returns WALKING, or how the walk ended. */
static __always_inline int one_frame(struct scratch *s)
{
    __u64 pc = s->walk.pc, flags = s->walk.flags, place = pc - !(flags & FRAME_EXACT);
    const struct mapping *mapping = &s->walk.current;
    if (place - mapping->start >= mapping->size) {
        if (!enter_mapping(s, place))
            return USER_COPIED;
        if (!settings.counting)
            add_word(s, FRAME_BIAS | (mapping->bias & FRAME_PAYLOAD));
    }
    if (s->walk.frames >= settings.max_stack || s->word_count >= RECORD_WORDS - 4 * RUN_LENGTH)
        return USER_MAX_STACK;
    __u64 rule = FRAME_POINTER_RULE;
#ifdef SLOT_LINK
    rule = RULE_MISS; /* a frame record does not tell where its frame ends */
#endif
    if (mapping->tag == FRAME_ANONYMOUS)
        s->head.key.pid = s->head.pid;
    else
        rule = find_rule(s, mapping->tag | (place - mapping->bias));
    if (RULE_KIND(rule) == RULE_MISS)
        return USER_COPIED;
    add_word(s, mapping->tag | (pc - mapping->bias) | flags |
                    (RULE_KIND(rule) == RULE_SIGNAL ? FRAME_EXACT : 0));
    s->walk.frames++;
    if (RULE_KIND(rule) == RULE_END)
        return USER_COMPLETE;
    return apply_rule(s, rule) ? WALKING : USER_COPIED;
}

/* Takes frames while they are in one mapping, in the cache and in the window, and their rules are
 * plain offsets from sp or fp. */
static __always_inline void run_of_frames(struct scratch *s, struct cached_rule *cache)
{
    const __u64 fixed_bits = 7 | RULE_INTERRUPTED | FP_AT_FP << RULE_FP_SHIFT | RULE_LINK |
                             RULE_GUESSED | BASE_FP << RULE_BASE_SHIFT;
    __u64 pc = s->walk.pc, sp = s->walk.sp, taken = 0, room = settings.max_stack - s->walk.frames;
    __u64 *out = &s->words[OPAQUE(s->word_count) & (RECORD_WORDS - 1)];
    const __u64 to_frame = s->walk.current.tag - s->walk.current.bias;
    for (; taken < RUN_LENGTH && taken < room; taken++) {
        if (pc - 1 - s->walk.current.start >= s->walk.current.size)
            break;
        __u64 frame = pc + to_frame, caller, fp;
        const volatile struct cached_rule *entry = cache_entry(cache, frame - 1);
        __u64 rule = entry->rule;
        if ((entry->check ^ rule) != frame - 1 ||
            (rule & fixed_bits) != (RULE_PLAIN | BASE_FP << RULE_BASE_SHIFT))
            break;
        __u64 cfa = (rule & 1 << RULE_BASE_SHIFT ? sp : s->walk.fp) + (__u64)RULE_CFA(rule);
        if (cfa + (__u64)CALLER_SP <= sp ||
            !window_word(s, cfa + (__u64)RULE_RETURN_AT(rule), &caller))
            break;
        if (rule & FP_AT_CFA << RULE_FP_SHIFT) {
            if (!window_word(s, cfa + (__u64)RULE_FP_AT(rule), &fp))
                break;
            s->walk.fp = fp;
        }
        out[taken] = frame;
        pc = caller & RETURN_ADDRESS_MASK;
        sp = cfa + (__u64)CALLER_SP;
    }
    s->walk.pc = pc;
    s->walk.sp = sp;
    s->walk.frames += taken;
    s->word_count += taken;
}

GLOBAL walk_on(struct scratch *s)
{
    struct cached_rule *cache = entry_of(&rule_cache, 0);
    if (!s || !cache)
        return 1;
    int end = one_frame(s);
    if (end != WALKING) {
        s->head.key.user = (__u8)end;
        return 1;
    }
    if (!s->walk.flags)
        run_of_frames(s, cache);
    return 0;
}
LOOPED(walk_on)

/* Appends the frames and sets s->head.key.user. */
static __always_inline void walk_user_stack(struct scratch *s, struct task_struct *task)
{
    check_cached_mappings(s, task);
    s->walk.pc = s->registers[SLOT_PC];
    s->walk.sp = s->registers[SLOT_SP];
    s->walk.fp = s->registers[SLOT_FP];
    s->walk.flags = FRAME_EXACT;
    s->walk.top = stack_top(task, s->walk.sp);
    s->walk.frames = s->walk.window_size = s->walk.current.size = 0;
    LOOP(walk_on, s, MAX_STACK + 1);
}
