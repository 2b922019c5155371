/* Shell-style patterns. */
#pragma once

#include <stdbool.h>

bool glob_has_wildcard(const char *pattern);
/* A name also matches a pattern that is equal to it, whatever characters it holds. */
bool glob_matches(const char *pattern, const char *name);
/* The patterns are separated by spaces. */
bool glob_matches_any(const char *patterns, const char *name);
