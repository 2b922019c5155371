/* What the slots of a site's value area mean. A layout refers to no type and no debug file. */
#pragma once

#include <stdatomic.h>

#include "base/vec.h"

enum field_format {
    FIELD_UNSIGNED,
    FIELD_SIGNED,
    FIELD_HEX,
    FIELD_BOOLEAN,
    FIELD_FLOAT,
    FIELD_DURATION,
    FIELD_BUCKET,
    FIELD_ENUM,
    FIELD_ERRNO,         /* a signed number, named if it is a negated errno */
    FIELD_ERROR_POINTER, /* a pointer, or a negated errno */
    FIELD_SYMBOL,
    FIELD_STRING,         /* `extra` is the slot that says whether its pointer was null */
    FIELD_COUNTED_STRING, /* `extra` is the slot of its length */
    FIELD_ARRAY_STRING,
    FIELD_SOCKET,
    FIELD_PACKET,
    FIELD_GROUP,
    FIELD_LIST,
    FIELD_FIXED, /* the same on every hit: `text` */
    FIELD_MISSING,
};

struct named_number {
    uint64_t number;
    char *name;
};

/* The fields of a group follow it. */
struct field {
    char *key;
    enum field_format format;
    uint32_t slot, extra, size;
    uint32_t descendants;
    bool user;
    bool names_positive; /* an errno need not be negated */
    char *text;          /* otherwise its type and where it comes from, for --dry-run */
    VEC(struct named_number) names;
};

struct value_layout {
    atomic_uint references;
    VEC(struct field) fields;
};

/* Drops one reference. Accepts NULL. */
void layout_free(struct value_layout *layout);
/* "optimized out" and the like. */
const char *status_name(uint64_t status);
