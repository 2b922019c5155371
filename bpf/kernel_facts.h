/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What user space finds out about the running kernel for BPF, where CO-RE cannot. */
#pragma once

#include <linux/types.h>

struct kernel_facts {
    __s64 preempt_delta; /* from a CPU's run queue to its preempt count */
    __u8 has_preempt_delta;
};
