/* Where a value is, as fragments of programs for the stack machine in abi.h. */
#pragma once

#include "abi.h"
#include "probe/compile/types.h"

#define MAX_FRAGMENT 40
#define MAX_PIECES 6

/* Operations that leave one more entry on the machine's stack. */
struct fragment {
    unsigned count; /* above MAX_FRAGMENT once it has overflowed */
    struct op ops[MAX_FRAGMENT];
};

struct piece {
    uint64_t size;  /* 0 for all that is left */
    bool in_memory; /* the code gives its address, not its value */
    struct fragment code;
};

struct typed_location {
    struct type *type;
    unsigned piece_count;
    struct piece pieces[MAX_PIECES];
    uint64_t bit_offset; /* into the pieces */
    unsigned bit_size;   /* of a bit-field */
    bool user;           /* its memory is the user's */
    bool on_entry;       /* its code runs when the function is entered */
    bool untyped;        /* the type is a guess */
    bool is_errno;
    bool is_duration;
    bool is_hex;
};

void fragment_add(struct fragment *fragment, struct op op);
void fragment_append(struct fragment *fragment, const struct fragment *more);
/* Adds a constant to the top, folding it into the last operation where it can. */
void fragment_offset(struct fragment *fragment, int64_t offset);
struct fragment fragment_of(struct op op);
struct fragment fragment_constant(uint64_t number);
struct fragment fragment_failure(enum value_status status);
/* A failure if the kernel does not save that register. */
struct fragment fragment_register(const struct arch *arch, uint64_t number);
bool fragment_is_constant(const struct fragment *fragment);
/* VALUE_OK unless it is bound to fail. */
enum value_status fragment_status(const struct fragment *fragment);

void location_set(struct typed_location *location, struct type *type, const struct fragment *code,
                  bool in_memory);
/* The number that a scalar holds, extended to 64 bits as its type says. */
struct fragment location_value(const struct typed_location *location);
/* False if it is not in memory. */
bool location_address(const struct typed_location *location, struct fragment *address);
/* Each makes the location a part of what it was. */
void location_enter_member(struct typed_location *location, const struct member *member);
void location_dereference(struct typed_location *location);

/* Appends a fragment as an expression, such as "*(%di+8)". */
void fragment_describe(const struct fragment *fragment, struct text *out);
