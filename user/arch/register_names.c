#include "arch/register_names.h"

uint8_t arch_register_named(const struct arch *arch, const char *name, size_t length)
{
    for (uint8_t number = 0; number < arch->register_count; number++) {
        for (const char *at = arch->registers[number].names; *at;) {
            size_t size = strcspn(at, " ");
            if (size == length && !memcmp(at, name, length))
                return number;
            at += size + (at[size] == ' ');
        }
    }
    return NO_REGISTER;
}
