#include "capture/collect/direct_caller.h"

#include "arch/arch.h"
#include "base/glob.h"

/* A direct call to one of these goes on to some other function. */
#define THUNKS "__x86_indirect_* __SCT__*"
/* The padding before a function, which calls lead into while the kernel tracks call depth. */
#define PADDING_PREFIX "__pfx_"

struct function_name {
    char text[sizeof(((struct kernel_location *)0)->symbol)]; /* "" if it is not known */
};

/* The function that an address belongs to, with its padding and its cold part. */
static struct function_name function_at(struct kernel *kernel, uint64_t address)
{
    struct function_name name = {""};
    if (!address)
        return name;
    struct kernel_location place = kernel_locate(kernel, address);
    object_release(place.object);
    if (glob_matches_any(THUNKS, place.symbol))
        return name;
    const char *start = place.symbol;
    if (!strncmp(start, PADDING_PREFIX, strlen(PADDING_PREFIX)))
        start += strlen(PADDING_PREFIX);
    const char *cold = strstr(start, ".cold");
    memcpy(name.text, start, cold ? (size_t)(cold - start) : strlen(start));
    return name;
}

static bool is_same(struct function_name a, struct function_name b)
{
    return *a.text && !strcmp(a.text, b.text);
}

enum direct_caller direct_caller_find(struct kernel *kernel, uint64_t pc, bool at_entry,
                                      const struct stack_top *top)
{
    if (top->state == FRAME_SET_UP)
        return CALLER_LISTED;
    if (at_entry || top->state == FRAME_PUSHED)
        return top->return_address ? CALLER_ON_TOP : CALLER_UNKNOWN;

    struct function_name current = function_at(kernel, pc),
                         callee = function_at(kernel, top->callee),
                         owner = function_at(kernel, top->frame_owner);
    if (glob_matches_any(arch_host()->kernel_outermost, current.text))
        return CALLER_LISTED;
    if (is_same(callee, current))
        return CALLER_ON_TOP;
    if (is_same(owner, current))
        return CALLER_LISTED;
    /* The frame is another function's. That is the caller if the return address leads into it. */
    if (*owner.text)
        return top->return_address && is_same(owner, function_at(kernel, top->return_address - 1))
                   ? CALLER_ON_TOP
                   : CALLER_UNKNOWN;
    /* The frame came from an indirect call. So may the current function, if one is on top too. */
    return top->return_address && !*callee.text ? CALLER_UNKNOWN : CALLER_LISTED;
}
