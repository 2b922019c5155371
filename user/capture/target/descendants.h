/* Finds the descendants of running processes, for --children. */
#pragma once

#include "base/vec.h"

/* Appends the children of those processes, theirs in turn, and so on, but never stacktap itself. */
void descendants_find(const struct numbers *ancestors, struct numbers *descendants);
