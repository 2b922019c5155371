#include "base/interrupt.h"

#include <stdatomic.h>

static atomic_uint requests;

void interrupt_request(void)
{
    requests++;
}

unsigned interrupt_count(void)
{
    return requests;
}
