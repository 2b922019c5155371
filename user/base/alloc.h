/* Allocation that cannot fail, and scope guards.
 *
 * Running out of memory aborts: every size that a target controls is bounded before it gets here.
 */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define RETURNS_NONNULL __attribute__((returns_nonnull))

RETURNS_NONNULL void *xmalloc(size_t size);
RETURNS_NONNULL void *xcalloc(size_t count, size_t size);
RETURNS_NONNULL void *xrealloc(void *memory, size_t count, size_t size);
RETURNS_NONNULL void *xmemdup(const void *memory, size_t size);
RETURNS_NONNULL char *xstrdup(const char *string);
RETURNS_NONNULL char *xstrndup(const char *string, size_t length);
RETURNS_NONNULL PRINTF(1, 2) char *xformat(const char *format, ...);
/* Like xstrdup, but NULL stays NULL. */
char *xstrdup_or_null(const char *string);

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* SCOPED(name) runs name_guard on a variable when it goes out of scope. */
#define SCOPED(name) __attribute__((cleanup(name##_guard), unused))
#define DEFINE_GUARD(name, type, destructor)       \
    static inline void name##_guard(type *guarded) \
    {                                              \
        if (*guarded)                              \
            destructor(*guarded);                  \
    }

void heap_guard(void *pointer_to_pointer);
void fd_guard(const int *fd);
DEFINE_GUARD(stream, FILE *, fclose)

/* Moves a pointer or a descriptor out of a guarded variable. */
#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* -1, 0 or 1, for sort callbacks. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
