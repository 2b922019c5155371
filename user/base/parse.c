#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static bool has_hex_prefix(const char *string)
{
    return string[0] == '0' && (string[1] == 'x' || string[1] == 'X');
}

static bool parse_digits(const char *string, int base, uint64_t *number)
{
    const char *digits = base == 16 ? "0123456789abcdefABCDEF" : "0123456789";
    if (!*string || string[strspn(string, digits)])
        return false;
    errno = 0;
    *number = strtoull(string, NULL, base);
    return !errno;
}

bool parse_number(const char *string, uint64_t *number)
{
    return has_hex_prefix(string) ? parse_digits(string + 2, 16, number)
                                  : parse_digits(string, 10, number);
}

bool parse_hex(const char *string, uint64_t *number)
{
    return parse_digits(has_hex_prefix(string) ? string + 2 : string, 16, number);
}

struct unit {
    const char *name;
    double scale;
};

static bool parse_scaled(const char *string, const struct unit *units, uint64_t *result)
{
    size_t digits = strspn(string, "0123456789.");
    SCOPED(heap) char *number = xstrndup(string, digits);
    char *end;
    double value = strtod(number, &end);
    if (end == number || *end)
        return false;
    for (; units->name; units++) {
        if (!strcasecmp(string + digits, units->name) && value * units->scale < 9e18) {
            *result = (uint64_t)(value * units->scale + 0.5);
            return true;
        }
    }
    return false;
}

bool parse_duration(const char *string, uint64_t *nanoseconds)
{
    static const struct unit units[] = {{"ns", 1},     {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6},
                                        {"s", 1e9},    {"", 1e9},   {"m", 60e9}, {"min", 60e9},
                                        {"h", 3600e9}, {NULL, 0}};
    return parse_scaled(string, units, nanoseconds);
}

bool parse_size(const char *string, uint64_t *bytes)
{
    static const struct unit units[] = {{"", 1},         {"b", 1},         {"k", 1 << 10},
                                        {"kb", 1 << 10}, {"kib", 1 << 10}, {"m", 1 << 20},
                                        {"mb", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30},
                                        {"gb", 1 << 30}, {"gib", 1 << 30}, {NULL, 0}};
    return parse_scaled(string, units, bytes);
}

/* Reads until `wanted` bytes are pending or the input ends. */
static struct error *fill(struct line_reader *reader, size_t wanted)
{
    struct text *pending = &reader->pending;
    while (!reader->ended && pending->length - reader->consumed < wanted) {
        if (reader->consumed == pending->length)
            reader->consumed = pending->length = 0;
        ssize_t got = read(reader->fd, text_reserve(pending, 65536), 65536);
        if (got < 0)
            return error_errno(errno, "cannot read");
        reader->ended = !got;
        pending->length += (size_t)got;
    }
    return NULL;
}

static struct error *detect_encoding(struct line_reader *reader)
{
    reader->unit = 1;
    TRY(fill(reader, 2));
    const char *start = text_string(&reader->pending);
    reader->big_endian = starts_with(start, "\xfe\xff");
    if (reader->big_endian || starts_with(start, "\xff\xfe"))
        reader->unit = 2;
    return NULL;
}

/* The next code unit, or -1 at the end. */
static struct error *next_unit(struct line_reader *reader, int *unit)
{
    TRY(fill(reader, reader->unit));
    *unit = -1;
    if (reader->pending.length - reader->consumed < reader->unit)
        return NULL;
    const uint8_t *at = (const uint8_t *)reader->pending.data + reader->consumed;
    *unit = reader->unit == 1 ? at[0] : at[reader->big_endian] | at[!reader->big_endian] << 8;
    reader->consumed += reader->unit;
    return NULL;
}

static void add_unit(struct line_reader *reader, int unit)
{
    struct text *line = &reader->line;
    if (reader->unit == 1 || unit < 0x80) {
        text_add_char(line, (char)unit);
        return;
    }
    const uint8_t *end = (const uint8_t *)text_string(line) + line->length;
    if (unit >> 10 == 0xdc00 >> 10 && line->length >= 3 && end[-3] == 0xed && end[-2] >> 4 == 0xa) {
        /* The second half of a surrogate pair: the first was added as if it stood alone. */
        unit = 0x10000 + ((end[-2] & 0xf) << 16 | (end[-1] & 0x3f) << 10 | (unit & 0x3ff));
        line->length -= 3;
        text_add_char(line, (char)(0xf0 | unit >> 18));
        text_add_char(line, (char)(0x80 | (unit >> 12 & 0x3f)));
        text_add_char(line, (char)(0x80 | (unit >> 6 & 0x3f)));
    } else if (unit < 0x800) {
        text_add_char(line, (char)(0xc0 | unit >> 6));
    } else {
        text_add_char(line, (char)(0xe0 | unit >> 12));
        text_add_char(line, (char)(0x80 | (unit >> 6 & 0x3f)));
    }
    text_add_char(line, (char)(0x80 | (unit & 0x3f)));
}

/* Drops byte-order marks and zero-width spaces, makes no-break spaces plain, and trims. */
static char *tidy(struct text *line)
{
    text_string(line);
    char *to = line->data;
    for (const char *from = to; *from;) {
        if (starts_with(from, "\xef\xbb\xbf") || starts_with(from, "\xe2\x80\x8b")) {
            from += 3;
        } else if (starts_with(from, "\xc2\xa0")) {
            from += 2;
            *to++ = ' ';
        } else {
            *to++ = *from++;
        }
    }
    while (to > line->data && (isspace((unsigned char)to[-1]) || to[-1] == '\x1a'))
        to--;
    *to = '\0';
    return line->data + strspn(line->data, " \t\f\v");
}

struct error *line_reader_next(struct line_reader *reader, char **line)
{
    if (!reader->unit)
        TRY(detect_encoding(reader));
    reader->line.length = 0;
    for (;;) {
        int unit;
        TRY(next_unit(reader, &unit));
        bool second_half = reader->after_return && unit == '\n';
        reader->after_return = unit == '\r';
        if (second_half)
            continue;
        if (!unit)
            return error_new("line %u holds a zero byte; is this a text file?", reader->number + 1);
        if (unit > 0 && unit != '\n' && unit != '\r') {
            if (reader->line.length >= MAX_LINE_LENGTH)
                return error_new("line %u is longer than 1 MiB", reader->number + 1);
            add_unit(reader, unit);
            continue;
        }
        reader->number++;
        *line = tidy(&reader->line);
        if (**line)
            return NULL;
        *line = NULL;
        if (unit < 0)
            return NULL;
        reader->line.length = 0;
    }
}

bool line_reader_is_drained(const struct line_reader *reader)
{
    for (size_t i = reader->consumed; i < reader->pending.length; i++)
        if (reader->pending.data[i] == '\n' && i > reader->consumed + reader->unit)
            return false;
    return true;
}

void line_reader_guard(struct line_reader *reader)
{
    text_guard(&reader->pending);
    text_guard(&reader->line);
}
