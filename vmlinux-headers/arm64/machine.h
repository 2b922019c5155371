/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* arm64, for the BPF programs. Slots are words of pt_regs. */
#pragma once

#include "kernel.h"

#define PT_REGS_SLOTS 34
#define SLOT_PC 32
#define SLOT_SP 31
#define SLOT_FP 29
#define SLOT_LINK 30
#define SLOT_GOROUTINE 28
#define ARGUMENT_SLOTS         \
    {                          \
        0, 1, 2, 3, 4, 5, 6, 7 \
    }
#define CALLER_SP 0
#define RED_ZONE 0
#define RELEASE_WORD(word) __sync_lock_test_and_set(word, 0)
#define RETURN_ADDRESS_MASK ((1ULL << 48) - 1)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};
struct thread_info {
    struct {
        __u32 count;
    } preempt;
};
struct task_struct___arm64 {
    struct thread_info thread_info;
    struct thread_struct thread;
};
typedef struct {
    void *vdso;
} mm_context_t;
struct mm_struct___arm64 {
    mm_context_t context;
};
#pragma clang attribute pop

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
    return ((struct task_struct___arm64 *)task)->thread.uw.tp_value;
}

/* gcc leaves __user out of BTF, so a kernel function's pointer is judged by its value. */
static __always_inline bool is_user_address(__u64 address)
{
    return (__s64)address > 0;
}

static __always_inline __u64 vdso_address(struct mm_struct *mm)
{
    return (__u64)BPF_CORE_READ((struct mm_struct___arm64 *)mm, context.vdso);
}

static __always_inline __u32 preempt_count(struct task_struct *task, int has_delta, __s64 delta)
{
    (void)has_delta, (void)delta;
    return ((struct task_struct___arm64 *)task)->thread_info.preempt.count;
}

/* bl, or blr in any of its forms */
static __always_inline int follows_call(const __u8 before[8])
{
    __u32 word = before[4] | before[5] << 8 | before[6] << 16 | (__u32)before[7] << 24;
    return (word & 0xfc000000) == 0x94000000 || (word & 0xfee00000) == 0xd6200000;
}
