/* Packs a row into the one word that BPF understands. */
#pragma once

#include "abi.h"
#include "unwind/row.h"

/* Whether the row's rule differs from one address to the next, as in a PLT. */
bool rule_varies(const struct arch *arch, const struct row *row);
/* RULE_MISS unless BPF would come to the same caller as a walk in user space. */
uint64_t rule_of_row(const struct arch *arch, const struct row *row, uint64_t address);
