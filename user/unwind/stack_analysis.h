/* Follows the paths through functions and notes the state of the stack frame at each instruction.
 */
#pragma once

#include "base/vec.h"
#include "unwind/row.h"

/* What says that a function starts at an address, from weakest to strongest. */
enum evidence {
    EVIDENCE_LABEL,  /* a symbol with no type, code that takes the address, or unclaimed code */
    EVIDENCE_SYMBOL, /* which may also be a cold part, or a handler that is entered by a jump */
    EVIDENCE_CALLED,
    EVIDENCE_ENTRY, /* of the program, unless it turns out to return */
};

struct start {
    uint64_t address;
    enum evidence evidence;
};

struct starts {
    VEC_FIELDS(struct start);
};

/* Distances are in bytes below sp on entry. */
struct frame_state {
    int32_t sp;       /* or OFFSET_UNKNOWN */
    int32_t fp;       /* or OFFSET_UNKNOWN, if it does not point into this frame */
    int32_t saved_fp; /* where the caller's is, with any link register above it; or 0 */
    bool fp_changed;
    bool outermost;
    bool after_system_call;
};

#define OFFSET_UNKNOWN INT32_MIN

/* Consecutive instructions with the same frame state. */
struct frame_range {
    uint64_t start, end;
    struct frame_state state;
};

struct frame_ranges {
    VEC_FIELDS(struct frame_range);
};

/* Sorts by address and keeps the strongest evidence for each. */
void starts_sort(struct starts *starts);
/* `code` lies at `address`. Adds to `starts` what it finds, and appends the ranges of the
 * well-formed functions in order. The work is bounded, however much code there is. */
void stack_analyze(const struct arch *arch, struct span code, uint64_t address,
                   struct starts *starts, struct frame_ranges *ranges);
