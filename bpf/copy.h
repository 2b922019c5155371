/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Sends a thread's registers and stack for user space to unwind. The stack goes page by page, so
 * that pages which a large local never touched cost nothing and end nothing.
 */
#pragma once

#include "mappings.h"
#include "threads.h"

#define MAX_COPIED_PAGES 256
#define UNKNOWN_STACK_SPAN (64 << 10) /* a coroutine's, say */
#define HOME_STACK_SPAN (256 << 10)   /* of the stack that a signal interrupted */
#define SYSTEM_STACK_SPAN (16 << 10)  /* of Go's scheduler, likewise */
#define COPY_TURNS 1024

GLOBAL copy_page(struct scratch *s)
{
    if (!s || s->copy.range >= COPY_RANGES || !s->copy.pages_left)
        return 1;
    __auto_type range = &s->copy.ranges[OPAQUE(s->copy.range) & 3];
    __u64 address = range->next & ~(STACK_PAGE - 1ULL), probe;
    if (address >= range->end) {
        s->copy.range++;
        return 0;
    }
    range->next = address + STACK_PAGE;
    if (bpf_probe_read_user(&probe, sizeof(probe), (void *)address))
        return 0;
    struct stack_page *page = bpf_ringbuf_reserve(&ring, sizeof(*page), 0);
    if (!page) {
        s->copy.failed = true;
        return 1;
    }
    page->type = RECORD_STACK_PAGE;
    page->copy = s->head.copy;
    page->address = address;
    if (bpf_probe_read_user(page->bytes, STACK_PAGE, (void *)address))
        bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
    s->copy.pages_left--;
    return 0;
}
LOOPED(copy_page)

static __always_inline void set_range(struct scratch *s, int which, __u64 start, __u64 end)
{
    s->copy.ranges[which].next = start;
    s->copy.ranges[which].end = start < end ? end : 0;
}

static __always_inline void choose_ranges(struct scratch *s, struct task_struct *task)
{
    __u64 sp = s->registers[SLOT_SP], top = s->copy.running_top ?: stack_top(task, sp);
    /* A stack ends with its mapping, whatever else lies above it. */
    if (find_mapping(s, sp, 0) && s->found.end - sp < (top ? top - sp : UNKNOWN_STACK_SPAN))
        top = s->found.end;
    set_range(s, 0, sp - RED_ZONE, top ? top + 256 : sp + UNKNOWN_STACK_SPAN);
    /* A goroutine's saved sp is stale while it reads the clock or is interrupted by a signal. */
    bool on_goroutine = s->copy.running_top && s->copy.running_top == s->copy.goroutine_top;
    __u64 low = s->copy.goroutine_low;
    if (s->copy.goroutine_top - low > HOME_STACK_SPAN)
        low = s->copy.goroutine_top - HOME_STACK_SPAN;
    if (s->copy.goroutine_sp >= s->copy.goroutine_low && s->copy.goroutine_sp < low)
        low = s->copy.goroutine_sp;
    set_range(s, 1, low, on_goroutine ? 0 : s->copy.goroutine_top);
    __u64 home = 0;
    if (on_signal_stack(task, sp))
        home = s->copy.system_top ? s->copy.system_top + 256 : home_top(task);
    set_range(s, 2, home - (s->copy.system_top ? SYSTEM_STACK_SPAN : HOME_STACK_SPAN), home);
}

static __always_inline void note_trampolines(struct copy_head *head, struct task_struct *task)
{
    struct return_instance *instance = BPF_CORE_READ(task, utask, return_instances);
    head->trampoline = uprobe_page(task);
    head->trampoline_count = 0;
    for (__u64 i = 0; i < MAX_TRAMPOLINES && instance; i++) {
        head->returns[i].sp = BPF_CORE_READ(instance, stack);
        head->returns[i].address = BPF_CORE_READ(instance, orig_ret_vaddr);
        head->trampoline_count = i + 1;
        instance = BPF_CORE_READ(instance, next);
    }
}

/* Sends the pages and appends a copy_prefix and a copy_head. False if the ring has no room. */
GLOBAL copy_user_stack(struct scratch *s)
{
    __u64 room = settings.ring_size - bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    if (!s || room < 2 * sizeof(struct stack_page))
        return false;
    struct task_struct *task = current_task();
    find_goroutine(s);
    choose_ranges(s, task);
    s->head.copy = (__u32)__sync_fetch_and_add(&control.copies, 1);
    s->copy.range = s->copy.failed = 0;
    s->copy.pages_left = MAX_COPIED_PAGES;
    LOOP(copy_page, s, COPY_TURNS);

    struct copy_prefix *prefix = (void *)&s->words[OPAQUE(s->word_count) & (RECORD_WORDS - 1)];
    prefix->map_size = perf_map_size(s);
    prefix->inode = find_mapping(s, s->registers[SLOT_PC], VM_EXEC) ? s->found.key.inode : 0;
    __u64 program = BPF_CORE_READ(task, mm, start_code);
    prefix->program_address = program;
    prefix->program_inode = find_mapping(s, program, VM_EXEC) ? s->found.key.inode : 0;
    s->word_count += sizeof(*prefix) / 8;
    struct copy_head *head = (void *)&s->words[OPAQUE(s->word_count) & (RECORD_WORDS - 1)];
    bpf_probe_read_kernel(head->registers, sizeof(head->registers), s->registers);
    head->goroutine_sp = s->copy.goroutine_sp;
    note_trampolines(head, task);
    s->word_count += __builtin_offsetof(struct copy_head, returns) / 8 + 2 * head->trampoline_count;
    return !s->copy.failed;
}
