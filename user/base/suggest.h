/* "Did you mean": keeps the few names nearest to one that was not found. Start from {.wanted =
 * ...}. */
#pragma once

#include "base/error.h"

#define MAX_SUGGESTIONS 6

struct suggestions {
    const char *wanted;
    size_t count;
    struct {
        char *name;
        unsigned distance;
    } best[MAX_SUGGESTIONS];
};

void suggestions_offer(struct suggestions *suggestions, const char *name);
/* Adds them to the error as a hint, if there are any, and returns it. */
RETURNS_NONNULL struct error *suggestions_hint(const struct suggestions *suggestions,
                                               struct error *error);
void suggestions_guard(struct suggestions *suggestions);
