/* Bounds-checked reading of foreign bytes. A read past the end gives zero and sets `failed` for
 * good, so a parser may read a whole record and check once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    struct span span;
    size_t at;
    bool big_endian;
    bool failed;
};

#define HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

static inline struct cursor cursor_over(struct span span, bool big_endian)
{
    return (struct cursor){.span = span, .big_endian = big_endian};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->span.size - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->at = cursor->span.size;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t offset)
{
    if (cursor->failed || offset > cursor->span.size)
        cursor_fail(cursor);
    else
        cursor->at = offset;
}

/* Empty if that many bytes are not there. */
static inline struct span cursor_bytes(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        size = 0;
    }
    struct span span = {size ? cursor->span.data + cursor->at : (const uint8_t *)"", size};
    cursor->at += size;
    return span;
}

/* A cursor over the next `size` bytes, which this one skips. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
    struct cursor part = cursor_over(cursor_bytes(cursor, size), cursor->big_endian);
    part.failed = cursor->failed;
    return part;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    if (cursor_left(cursor))
        return cursor->span.data[cursor->at++];
    cursor->failed = true;
    return 0;
}

/* An unsigned number of up to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    struct span bytes = cursor_bytes(cursor, size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[cursor->big_endian ? i : bytes.size - 1 - i];
    return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits && bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

static inline int64_t cursor_int(struct cursor *cursor, size_t size)
{
    return sign_extend(cursor_uint(cursor, size), (unsigned)size * 8);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_uint(cursor, 4);
}

static inline uint64_t cursor_leb(struct cursor *cursor, unsigned *bits)
{
    uint64_t value = 0;
    uint8_t byte;
    *bits = 0;
    do {
        byte = cursor_u8(cursor);
        if (*bits < 64) {
            value |= (uint64_t)(byte & 0x7f) << *bits;
            *bits += 7;
        }
    } while (byte & 0x80);
    return value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    unsigned bits;
    return cursor_leb(cursor, &bits);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    unsigned bits;
    uint64_t value = cursor_leb(cursor, &bits);
    return sign_extend(value, bits);
}

/* A LEB128 length and then that many bytes. */
static inline struct span cursor_counted(struct cursor *cursor)
{
    return cursor_bytes(cursor, cursor_uleb(cursor));
}

/* The terminated string at `offset`, or NULL. */
static inline const char *span_string(struct span span, uint64_t offset)
{
    if (offset >= span.size || !memchr(span.data + offset, 0, span.size - offset))
        return NULL;
    return (const char *)span.data + offset;
}

/* A terminated string; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *string = span_string(cursor->span, cursor->at);
    if (!string) {
        cursor_fail(cursor);
        return "";
    }
    cursor->at += strlen(string) + 1;
    return string;
}
