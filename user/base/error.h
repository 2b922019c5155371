/* The one error convention: a function that can fail returns NULL, or an error that the caller
 * owns. The message is for the user. It names the cause and, on further lines, the fix.
 */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"

struct error {
    char *message;
    int code;   /* an errno value, or 0 */
    bool usage; /* the command line is at fault */
};

#define MUST_CHECK __attribute__((warn_unused_result))

RETURNS_NONNULL PRINTF(1, 2) struct error *error_new(const char *format, ...);
RETURNS_NONNULL PRINTF(1, 2) struct error *error_usage(const char *format, ...);
/* The message is followed by the text of `code`. */
RETURNS_NONNULL PRINTF(2, 3) struct error *error_errno(int code, const char *format, ...);
/* Adds a line to the message and returns the same error. */
RETURNS_NONNULL PRINTF(2, 3) struct error *error_hint(struct error *error, const char *format, ...);
/* Puts "context: " before the message. NULL passes through. */
PRINTF(2, 3) struct error *error_context(struct error *error, const char *format, ...);
void error_free(struct error *error);
DEFINE_GUARD(error, struct error *, error_free)

/* For a failure that the caller has another way around. Frees the error. */
bool succeeded(struct error *error);

#define TRY(call)                       \
    do {                                \
        struct error *failed_ = (call); \
        if (failed_)                    \
            return failed_;             \
    } while (0)
