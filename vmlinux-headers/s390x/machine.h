/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* s390x, for the BPF programs. Slots are words of pt_regs. */
#pragma once

#include "kernel.h"

#define PT_REGS_SLOTS 19
#define SLOT_PC 2
#define SLOT_SP 18
#define SLOT_FP 14
#define SLOT_LINK 17
#define SLOT_GOROUTINE 16
#define ARGUMENT_SLOTS \
    {                  \
        5, 6, 7, 8, 9  \
    }
#define CALLER_SP (-160)
#define RED_ZONE 0
#define RELEASE_WORD(word) __sync_lock_test_and_set(word, 0)
#define RETURN_ADDRESS_MASK (~0ULL)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
    unsigned int acrs[16];
};
struct task_struct___s390 {
    struct thread_struct thread;
};
typedef struct {
    unsigned long vdso_base;
} mm_context_t;
struct mm_struct___s390 {
    mm_context_t context;
};
struct lowcore {
    __s32 preempt_count;
};
struct lowcore___7_3 {
    struct {
        __u32 count;
    } preempt;
};
#pragma clang attribute pop

/* As of the last context switch. */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
    const struct task_struct___s390 *own = (void *)task;
    return (__u64)own->thread.acrs[0] << 32 | own->thread.acrs[1];
}

/* The kernel has an address space of its own, so an address does not tell. */
static __always_inline bool is_user_address(__u64 address)
{
    (void)address;
    return false;
}

static __always_inline __u64 vdso_address(struct mm_struct *mm)
{
    return BPF_CORE_READ((struct mm_struct___s390 *)mm, context.vdso_base);
}

/* Each CPU sees its own lowcore at address 0. */
static __always_inline __u32 preempt_count(struct task_struct *task, int has_delta, __s64 delta)
{
    (void)task, (void)has_delta, (void)delta;
    struct lowcore___7_3 *newer = 0;
    if (bpf_core_field_exists(newer->preempt.count))
        return BPF_CORE_READ(newer, preempt.count);
    return (__u32)BPF_CORE_READ((struct lowcore *)0, preempt_count);
}

/* There is no chain of frame pointers to follow. */
static __always_inline int follows_call(const __u8 before[8])
{
    (void)before;
    return 0;
}
