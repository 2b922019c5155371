/* Compiles all that is known about unwinding an object into the table that BPF searches. */
#pragma once

#include "abi.h"
#include "object/object.h"

struct table {
    VEC_FIELDS(struct table_page); /* page 0 is the root */
};

/* Shares nothing with walks, so any thread may call it. Empty if BPF cannot unwind the object. */
void table_compile(const struct object *object, struct table *table);
