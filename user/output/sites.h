/* The sites of a plan, as --dry-run prints them. */
#pragma once

#include "probe/plan/plan.h"

/* Appends a line for each site, with where its values come from. */
void plan_describe(const struct plan *plan, struct text *out);
