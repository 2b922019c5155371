#include "arch/arch.h"

#include "base/alloc.h"

const struct arch *arch_host(void)
{
#if defined(__x86_64__)
    return &arch_x86_64;
#elif defined(__aarch64__)
    return &arch_arm64;
#elif defined(__s390x__)
    return &arch_s390x;
#else
#error "stacktap runs on x86-64, arm64 and s390x"
#endif
}

const struct arch *arch_of_machine(uint16_t machine)
{
    static const struct arch *const all[] = {&arch_x86_64, &arch_arm64, &arch_s390x};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        if (all[i]->machine == machine)
            return all[i];
    return NULL;
}
