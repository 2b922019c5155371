/* What the parts of program_compile share. */
#pragma once

#include "event/layout.h"
#include "probe/compile/program.h"

/* Marks a slot that only the program uses, until it is known where those start. */
#define SCRATCH (1U << 30)
#define NUMBER_SLOT 16
/* The first two of a return probe. */
#define ENTRY_PC_SLOT SCRATCH
#define DURATION_SLOT (SCRATCH + NUMBER_SLOT)

struct ops {
    VEC_FIELDS(struct op);
};

struct compiler {
    const struct probe *probe;
    struct scope *scope;
    struct ops on_entry, on_hit;
    bool has_entry; /* there may be a site for `on_entry` */
    struct value_layout *layout;
    uint32_t values_size, scratch_size;
    struct guard guard;
    bool cannot_hold; /* the condition needs a value that this site does not have */
};

/* ---- evaluate.c ---- */

void compiler_emit(struct ops *ops, const struct fragment *code);
/* Where the code of a location has to go. */
struct ops *compiler_ops_for(struct compiler *compiler, const struct typed_location *location);
/* Room for a status and `size` bytes. */
uint32_t compiler_slot(struct compiler *compiler, uint32_t size, bool shown);
/* Code for the hit that gives a scalar's number. */
struct fragment compiler_number(struct compiler *compiler, const struct typed_location *location);
RETURNS_NONNULL PRINTF(3, 4) struct error *compiler_error(const struct compiler *compiler,
                                                          const struct expression *where,
                                                          const char *format, ...);

/* `peer` is the type that a bare name may be an enumerator of, or NULL. A cast to anything but a
 * number is left for the caller. */
MUST_CHECK struct error *evaluate(struct compiler *compiler, const struct expression *expression,
                                  struct type *peer, struct typed_location *location);
/* The same, but it must be an integer or a pointer. */
MUST_CHECK struct error *evaluate_integer(struct compiler *compiler,
                                          const struct expression *expression, struct type *peer,
                                          struct typed_location *location);

/* ---- values.c ---- */

struct string_source {
    struct fragment address, length;
    enum field_format format;
    uint32_t room; /* with the terminator */
    bool user;
};

/* False if the location is no string, and the cast cannot make it one. */
bool string_source_of(const struct typed_location *location, enum cast_kind cast,
                      struct string_source *source);
/* CAST_SOCKET, CAST_PACKET or CAST_NONE. May change the location to the pointer that it leads to.
 */
enum cast_kind net_tuple_kind_of(const struct scope *scope, const char *name,
                                 struct typed_location *location);
/* With no key, it is stored but not shown. */
void values_add_net_tuple(struct compiler *compiler, const char *key,
                          const struct typed_location *location, enum cast_kind kind);
MUST_CHECK struct error *values_add_requests(struct compiler *compiler);

/* ---- condition.c ---- */

/* Leaves whether it holds, and fills in the guard where one will do for a first test. */
MUST_CHECK struct error *condition_compile(struct compiler *compiler,
                                           const struct expression *condition);
