#include "probe/compile/environment.h"

#include "kernel/btf.h"

static void free_types(void *types)
{
    types_free(types);
}

static void free_btf(void *btf)
{
    btf__free(btf);
}

void environment_guard(struct environment *environment)
{
    map_clear(&environment->pools, free_types);
    map_clear(&environment->module_btf, free_btf);
}

struct types *environment_types(struct environment *environment, struct binary *binary)
{
    struct map_entry *entry = map_entry(&environment->pools, KEY(binary));
    if (!entry->value)
        entry->value = types_new(binary);
    return entry->value;
}

const struct btf *environment_btf(struct environment *environment, const char *module)
{
    if (!module)
        return kernel_btf();
    struct map_entry *entry = map_entry(&environment->module_btf, STRING_KEY(module));
    if (!entry->value)
        entry->value = kernel_module_btf(module);
    return entry->value;
}

struct binary *environment_kernel(struct environment *environment)
{
    struct locator *locator = environment->locator;
    return locator && locator->kernel ? locator_binary(locator, kernel_object(locator->kernel))
                                      : NULL;
}
