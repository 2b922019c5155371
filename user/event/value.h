/* The values of a hit, as bytes that need no debug file to be read and are the same on every
 * architecture. Equal values have equal bytes. Recordings hold them as they are.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

/* These numbers are part of the recording format. */
enum value_kind {
    KIND_UNSIGNED = 0,
    KIND_SIGNED = 1,
    KIND_HEX = 2, /* pointers too; a "0x..." string in JSON */
    KIND_BOOLEAN = 3,
    KIND_FLOAT = 4,    /* `number` has the bits of a double */
    KIND_DURATION = 5, /* nanoseconds */
    KIND_BUCKET = 6,   /* a duration from `number` up to twice that: a row of a histogram */
    KIND_STRING = 7,   /* `number` is 1 if it was cut short */
    KIND_WORD = 8,  /* a name such as an enumerator or "buf+0x38": bare in text, a string in JSON */
    KIND_ERRNO = 9, /* `number` is negative and `bytes` its name; JSON has the number */
    KIND_MISSING = 10, /* `bytes` says why: "optimized out", "unreadable" or "unavailable" */
    KIND_GROUP = 11,   /* `bytes` holds more values: a structure; an object in JSON */
    KIND_SOCKET = 12,  /* a group: protocol, saddr, sport, daddr, dport, state, netns */
    KIND_PACKET =
        13,         /* a group: id, dev, netns, protocol, saddr, sport, daddr, dport, flags, len */
    KIND_LIST = 14, /* a group whose keys are empty; an array in JSON */
    VALUE_KINDS
};

#define MAX_VALUE_DEPTH 8

struct value {
    struct span key;
    enum value_kind kind;
    uint64_t number;
    struct span bytes;
};

void value_append(struct text *values, const char *key, enum value_kind kind, uint64_t number,
                  const void *bytes, size_t size);
/* False at the end, or if the bytes are corrupt, which sets values->failed. */
bool value_next(struct cursor *values, struct value *value);
/* The first value with that key. */
bool value_find(struct span values, const char *key, struct value *value);
/* Whether foreign bytes are well formed and not nested too deep to print. */
bool values_are_valid(struct span values);

static inline bool value_has_key(const struct value *value, const char *key)
{
    return value->key.size == strlen(key) && !memcmp(value->key.data, key, value->key.size);
}

static inline bool value_is_group(const struct value *value)
{
    return value->kind == KIND_GROUP || value->kind == KIND_SOCKET || value->kind == KIND_PACKET ||
           value->kind == KIND_LIST;
}

static inline double value_double(const struct value *value)
{
    double number;
    memcpy(&number, &value->number, sizeof(number));
    return number;
}
