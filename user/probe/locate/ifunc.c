#include "probe/locate/ifunc.h"

#include <link.h>

#include "base/file_identity.h"
#include "probe/locate/code.h"

#define MAX_IMPLEMENTATIONS 64

struct own_copy {
    struct file_identity wanted;
    uintptr_t base;
};

static int visit_loaded(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    struct own_copy *copy = context;
    if (*loaded->dlpi_name != '/' ||
        !file_is_same(file_identity_at(loaded->dlpi_name), copy->wanted))
        return 0;
    copy->base = loaded->dlpi_addr;
    return 1;
}

static bool starts_function(const struct binary *binary, uint64_t address)
{
    struct range extent;
    return binary_has_code(binary, address) && binary_extent(binary, address, &extent) &&
           extent.start == address;
}

/* The functions whose addresses the resolver, or a selector that it calls, takes. */
static void add_candidates(struct binary *binary, uint64_t resolver, bool follow,
                           struct numbers *addresses)
{
    struct range extent;
    SCOPED(vec) struct decoded_function code = {0};
    if (!code_sweep_function(binary, resolver, &extent, &code))
        return;
    VEC_EACH(instruction, &code) {
        struct span bytes = binary_bytes(binary, instruction->address);
        uint64_t taken = binary->arch->address_taken(bytes, instruction->address);
        uint64_t callee = instruction->target;
        if (taken && starts_function(binary, taken) && addresses->count < MAX_IMPLEMENTATIONS)
            VEC_PUSH(addresses, taken);
        if (follow && callee && (callee < extent.start || callee >= extent.end))
            add_candidates(binary, callee, false, addresses);
    }
}

void ifunc_implementations(struct binary *binary, const struct symbol *resolver,
                           struct numbers *addresses)
{
    struct own_copy copy = {.wanted = file_identity_of(binary->object->fd)};
    if (dl_iterate_phdr(visit_loaded, &copy)) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        uint64_t chosen = binary->arch->call_resolver((void *)(copy.base + resolver->address));
        /* Some lead to the vDSO, which takes no probe. */
        if (binary_has_code(binary, chosen - copy.base))
            VEC_PUSH(addresses, chosen - copy.base);
        return;
    }
    add_candidates(binary, resolver->address, true, addresses);
    numbers_sort_unique(addresses);
}
