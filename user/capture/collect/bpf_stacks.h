/* Decodes the user stacks that BPF unwound, from file ids and offsets to objects and link-time
 * addresses. For the drain.
 */
#pragma once

#include "capture/collect/user_frames.h"
#include "process/address_spaces.h"

struct bpf_stacks;

RETURNS_NONNULL struct bpf_stacks *bpf_stacks_new(const struct request *request,
                                                  const struct files *files,
                                                  struct address_spaces *spaces);
void bpf_stacks_free(struct bpf_stacks *stacks);

/* The stack of a hit's user frames, held for the caller. `key` must be the member of a struct
 * hit_head. */
RETURNS_NONNULL struct stack *bpf_stacks_decode(struct bpf_stacks *stacks,
                                                const struct hit_key *key, const uint64_t *frames,
                                                const struct site *site);
/* A frame for each user address among a hit's values, as a stack that is held for the caller. */
RETURNS_NONNULL struct stack *bpf_stacks_locate_values(struct bpf_stacks *stacks,
                                                       const struct hit_head *hit,
                                                       struct span values, const struct site *site);
/* Lets go of the stacks that no hit has had since the last call. */
void bpf_stacks_expire(struct bpf_stacks *stacks);
