/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Where in the kernel a program runs: its kind of context, whether that is an interrupt, and the
 * kernel stack. */
#pragma once

#include "state.h"
#ifndef SLOT_LINK
#include "stack_top.h"
#endif

/* What the context of a program is. */
enum source {
    FROM_UPROBE,
    FROM_SLEEPABLE,
    FROM_KPROBE,
    FROM_FENTRY,
    FROM_TRACEPOINT,
    FROM_PERF_EVENT
};

static __always_inline bool is_user(enum source source)
{
    return source == FROM_UPROBE || source == FROM_SLEEPABLE;
}

static __always_inline bool in_interrupt(struct task_struct *task, __u32 site_flags)
{
    __u32 count =
        preempt_count(task, settings.kernel.has_preempt_delta, settings.kernel.preempt_delta);
    struct task_struct___rt *realtime = (void *)task;
    if (bpf_core_field_exists(realtime->softirq_disable_cnt))
        count |= realtime->softirq_disable_cnt & SERVING_SOFTIRQ;
    __u32 shift = settings.kernel.hardirq_shift;
    /* A breakpoint in the kernel counts as an NMI, and each NMI counts as a hard interrupt too. */
    __u32 own = NMI_COUNT(count, shift) + !!(site_flags & SITE_TIMER);
    return (count & SERVING_SOFTIRQ) || HARDIRQ_COUNT(count, shift) > own;
}

/* Keeps what may show the caller of the innermost function, which a walk of frames can miss. */
static __always_inline void take_link(struct scratch *s, void *context, enum source source)
{
#ifdef SLOT_LINK
    if (source == FROM_KPROBE)
        s->head.key.link = s->registers[SLOT_LINK];
#else
    if (!kernel_follows_frame_pointers())
        return;
    if (source == FROM_KPROBE) {
        take_stack_top(s, s->registers[SLOT_SP], s->registers[SLOT_FP]);
    } else if (source == FROM_FENTRY) {
        s->context = (__u64)context;
        take_fentry_stack_top(s, bpf_get_func_ip(context));
    } else if (source == FROM_PERF_EVENT) {
        __u64 saved = (__u64)BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, regs);
        take_stack_top(s, kernel_word(saved + SLOT_SP * 8UL), kernel_word(saved + SLOT_FP * 8UL));
    }
#endif
}

static __always_inline void take_kernel_stack(struct scratch *s, void *context, enum source source)
{
    long size = bpf_get_stack(context, &s->words[OPAQUE(s->word_count) & (RECORD_WORDS - 1)],
                              MAX_KERNEL_FRAMES * 8, 0);
    if (size <= 0)
        return;
    s->head.key.kernel_words = (__u16)(size / 8);
    s->word_count += (__u64)size / 8;
    take_link(s, context, source);
}
