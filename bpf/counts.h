/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Counts equal hits in the kernel.
 *
 * Each distinct hit is appended once to an arena that user space has mapped, and a table of offsets
 * finds it by hash. A hit is counted under an entry only if every word is equal. One that finds no
 * room goes through the ring like any other.
 */
#pragma once

#include "state.h"

#define KEY_WORDS (sizeof(struct hit_key) / 8)
#define BLOCK_WORDS 8
#define BLOCKS_AT_ONCE 8
#define TALLY_TURNS (RECORD_WORDS / (BLOCK_WORDS * BLOCKS_AT_ONCE) + 1)
#define TALLY_PROBES 8

_Static_assert(ARENA_SLACK >= RECORD_WORDS * 8 + 1024, "the arena's slack");

/* The key and the words after it, padded with zeros to whole blocks. */
static __always_inline __u64 *key_words(struct scratch *s, __u64 at)
{
    return (__u64 *)&s->head.key + (OPAQUE(at) & (RECORD_WORDS - 1));
}

static __always_inline __u64 key_length(const struct scratch *s)
{
    return (KEY_WORDS + s->word_count + BLOCK_WORDS - 1) & ~(BLOCK_WORDS - 1ULL);
}

GLOBAL hash_some(struct scratch *s)
{
    if (!s)
        return 1;
    __u64 hash = s->tally.hash, at = s->tally.at, length = key_length(s);
    for (int block = 0; block < BLOCKS_AT_ONCE && at < length; block++, at += BLOCK_WORDS) {
        const __u64 *words = key_words(s, at);
        __u64 sum = 0;
#pragma unroll
        for (__u64 i = 0; i < BLOCK_WORDS; i++)
            sum += words[i] * (0x2545f491 + 0x0b7e1516 * i);
        hash = (hash ^ hash >> 29 ^ sum) * 0x9e3779b97f4a7c15;
    }
    s->tally.hash = hash;
    s->tally.at = at;
    return at >= length;
}
LOOPED(hash_some)

GLOBAL compare_some(struct scratch *s)
{
    const char *base = entry_of(&arena, 0);
    if (!s || !base)
        return 1;
    __u64 at = s->tally.at, length = key_length(s), differs = 0;
    __u64 offset = OPAQUE(s->tally.entry + __builtin_offsetof(struct tally_head, key) + at * 8);
    if (offset > settings.arena_size) {
        s->tally.differs = true;
        return 1;
    }
    const __u64 *ours = key_words(s, at), *theirs = (const __u64 *)(base + (offset & ~7ULL));
    for (int block = 0; block < BLOCKS_AT_ONCE && at < length; block++, at += BLOCK_WORDS) {
#pragma unroll
        for (int i = 0; i < BLOCK_WORDS; i++)
            differs |= *ours++ ^ *theirs++;
    }
    s->tally.at = at;
    s->tally.differs = differs;
    return differs || at >= length;
}
LOOPED(compare_some)

static __always_inline struct tally_head *tally_at(__u64 offset)
{
    char *base = entry_of(&arena, 0);
    offset = OPAQUE(offset);
    return base && offset < settings.arena_size ? (struct tally_head *)(base + (offset & ~7ULL))
                                                : NULL;
}

/* An index entry is the top half of the hash, and an offset plus one. */
GLOBAL tally_append(struct scratch *s, __u32 slot)
{
    __u64 *index = entry_of(&tally_index, slot);
    if (!s || !index)
        return false;
    __u64 key_size = OPAQUE(key_length(s) * 8),
          size = __builtin_offsetof(struct tally_head, key) + key_size;
    if (key_size > RECORD_WORDS * 8 || control.arena_used + size > settings.arena_size)
        return false;
    __u64 offset = __sync_fetch_and_add(&control.arena_used, size);
    struct tally_head *head = tally_at(offset);
    if (!head || offset + size > settings.arena_size)
        return false;
    bpf_probe_read_kernel(&head->key, key_size, &s->head.key);
    head->count = 1;
    __sync_lock_test_and_set(&head->size, size);
    /* If another CPU took the slot, the entry still holds this one hit. */
    __sync_val_compare_and_swap(index, 0, (s->tally.hash & ~0xffffffffULL) | (offset + 1));
    return true;
}

enum {
    TALLY_NO_ROOM,
    TALLY_COUNTED,
    TALLY_OTHER
};

GLOBAL tally_try(struct scratch *s, __u32 slot)
{
    const __u64 *index = entry_of(&tally_index, slot);
    if (!s || !index)
        return TALLY_NO_ROOM;
    __u64 entry = *(const volatile __u64 *)index;
    if (!entry)
        return tally_append(s, slot) ? TALLY_COUNTED : TALLY_NO_ROOM;
    if ((entry ^ s->tally.hash) >> 32)
        return TALLY_OTHER;
    s->tally.entry = (__u32)entry - 1;
    s->tally.at = 0;
    LOOP(compare_some, s, TALLY_TURNS);
    struct tally_head *head = tally_at(s->tally.entry);
    if (s->tally.differs || !head)
        return TALLY_OTHER;
    __sync_fetch_and_add(&head->count, 1);
    return TALLY_COUNTED;
}

/* Returns whether the hit was counted. */
static __always_inline bool tally(struct scratch *s)
{
    __u64 *padding = &s->words[OPAQUE(s->word_count) & (RECORD_WORDS - 1)];
    for (int i = 0; i < BLOCK_WORDS; i++)
        padding[i] = 0;
    s->tally.hash = s->tally.at = 0;
    LOOP(hash_some, s, TALLY_TURNS);
    for (__u32 i = 0; i < TALLY_PROBES; i++) {
        int result = tally_try(s, ((__u32)(s->tally.hash >> (64 - TALLY_INDEX_BITS)) + i) &
                                      ((1 << TALLY_INDEX_BITS) - 1));
        if (result != TALLY_OTHER)
            return result == TALLY_COUNTED;
    }
    return false;
}
