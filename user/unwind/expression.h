/* The DWARF expressions that call frame information may hold. */
#pragma once

#include "event/stack.h"

struct registers {
    uint64_t values[ARCH_REGISTERS];
    uint64_t known;    /* a bit for each */
    uint64_t floating; /* the unknown ones that were put away in a floating-point register */
};

struct machine {
    const struct registers *registers;
    bool big_endian;
    uint64_t bias; /* run-time minus link-time address */
    /* Copies from the stack; may be NULL. */
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
};

/* These give END_COMPLETE on success, and otherwise the reason why there is no value. */
enum stack_end machine_register(const struct machine *machine, uint64_t number, uint64_t *value);
enum stack_end machine_load(const struct machine *machine, uint64_t address, size_t size,
                            uint64_t *value);
/* `first`, unless NULL, is on the stack at the start. */
enum stack_end expression_evaluate(const struct machine *machine, struct span code,
                                   const uint64_t *first, uint64_t *value);
