/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Where in the kernel a program runs: its kind of context, whether that is an interrupt, and the
 * kernel stack. */
#pragma once

#include "state.h"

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
    /* A breakpoint in the kernel counts as an NMI, and each NMI counts as a hard interrupt too. */
    __u32 own = NMI_COUNT(count) + !!(site_flags & SITE_TIMER);
    return (count & SERVING_SOFTIRQ) || HARDIRQ_COUNT(count) > own;
}

static __always_inline void take_kernel_stack(struct scratch *s, void *context, enum source source)
{
    long size = bpf_get_stack(context, &s->words[OPAQUE(s->word_count) & (RECORD_WORDS - 1)],
                              MAX_KERNEL_FRAMES * 8, 0);
    if (size <= 0)
        return;
    s->head.key.kernel_words = (__u16)(size / 8);
    s->word_count += (__u64)size / 8;
#ifdef SLOT_LINK
    if (source == FROM_KPROBE)
        s->head.key.link = s->registers[SLOT_LINK];
#endif
    (void)source;
}
