#include "base/escape.h"

/* The length of the valid UTF-8 sequence at `bytes`, or 0. */
static size_t decode(const uint8_t *bytes, size_t size, uint32_t *point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *point = bytes[0];
    if (*point < 0x80)
        return 1;
    size_t length = *point >= 0xf0 ? 4 : *point >= 0xe0 ? 3 : 2;
    if (*point < 0xc2 || *point > 0xf4 || length > size)
        return 0;
    *point &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < smallest[length] || *point > 0x10ffff || surrogate ? 0 : length;
}

/* C0 and C1 controls, line separators, and the marks that reorder a line. */
static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static char short_escape(uint32_t point)
{
    switch (point) {
    case '\n':
        return 'n';
    case '\r':
        return 'r';
    case '\t':
        return 't';
    case '"':
    case '\\':
        return (char)point;
    default:
        return 0;
    }
}

static void escape(struct text *out, const uint8_t *bytes, size_t size, const char *also, bool json)
{
    size_t clean = 0;
    for (size_t at = 0; at < size;) {
        uint32_t point;
        size_t length = decode(bytes + at, size - at, &point);
        if (length && !is_control(point) &&
            (point >= 0x80 || !*also || !strchr(also, (int)point))) {
            at += length;
            continue;
        }
        text_append(out, bytes + clean, at - clean);
        if (length && short_escape(point)) {
            text_printf(out, "\\%c", short_escape(point));
        } else if (json) {
            text_printf(out, "\\u%04x", length ? point : 0xfffd);
        } else {
            for (size_t i = 0; i < (length ? length : 1); i++)
                text_printf(out, "\\x%02x", bytes[at + i]);
        }
        at += length ? length : 1;
        clean = at;
    }
    if (size)
        text_append(out, bytes + clean, size - clean);
}

void escape_plain(struct text *out, const char *bytes, size_t size, const char *also)
{
    escape(out, (const uint8_t *)bytes, size, also, false);
}

void escape_quoted(struct text *out, const char *bytes, size_t size)
{
    text_add_char(out, '"');
    escape(out, (const uint8_t *)bytes, size, "\"\\", false);
    text_add_char(out, '"');
}

void escape_json(struct text *out, const char *bytes, size_t size)
{
    /* A '<' can end or derail a script element only before '/' or '!'. */
    bool markup = size && (memmem(bytes, size, "</", 2) || memmem(bytes, size, "<!", 2));
    text_add_char(out, '"');
    escape(out, (const uint8_t *)bytes, size, markup ? "\"\\<" : "\"\\", true);
    text_add_char(out, '"');
}
