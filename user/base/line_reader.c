#include "base/line_reader.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#define READ_SIZE 65536
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static struct error *read_more(struct line_reader *reader, struct text *into)
{
    ssize_t got = read(reader->fd, text_reserve(into, READ_SIZE), READ_SIZE);
    if (got < 0)
        return error_errno(errno, "cannot read");
    reader->ended = !got;
    into->length += (size_t)got;
    return NULL;
}

/* Moves whole characters from `undecoded` to `pending`. Half a surrogate pair becomes U+FFFD, and
 * an odd byte at the end is dropped. */
static void decode_utf16(struct line_reader *reader)
{
    char *in = reader->undecoded.data;
    size_t left = reader->undecoded.length;
    while (left >= 2) {
        size_t room = 2 * left;
        char *out = text_reserve(&reader->pending, room);
        size_t result = iconv(reader->from_utf16, &in, &left, &out, &room);
        reader->pending.length = (size_t)(out - reader->pending.data);
        if (result != (size_t)-1 || left < 2 || (errno == EINVAL && !reader->ended))
            break;
        text_add(&reader->pending, REPLACEMENT_CHARACTER);
        in += 2;
        left -= 2;
    }
    memmove(reader->undecoded.data, in, left);
    reader->undecoded.length = left;
}

static struct error *detect_encoding(struct line_reader *reader)
{
    reader->started = true;
    while (!reader->ended && reader->pending.length < 2)
        TRY(read_more(reader, &reader->pending));
    const char *start = text_string(&reader->pending);
    if (!starts_with(start, "\xfe\xff") && !starts_with(start, "\xff\xfe"))
        return NULL;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_hint(error_new("it is UTF-16, and glibc's gconv module for that is missing"),
                          "save it as UTF-8");
    reader->from_utf16 = converter;
    reader->undecoded = reader->pending;
    reader->pending = (struct text){0};
    decode_utf16(reader);
    return NULL;
}

/* Reads until a byte is pending or the input ends. */
static struct error *fill(struct line_reader *reader)
{
    while (!reader->ended && reader->consumed == reader->pending.length) {
        reader->consumed = reader->pending.length = 0;
        TRY(read_more(reader, reader->from_utf16 ? &reader->undecoded : &reader->pending));
        if (reader->from_utf16)
            decode_utf16(reader);
    }
    return NULL;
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
    if (!reader->started)
        TRY(detect_encoding(reader));
    reader->line.length = 0;
    for (;;) {
        TRY(fill(reader));
        bool at_end = reader->consumed == reader->pending.length;
        int byte = at_end ? EOF : (unsigned char)reader->pending.data[reader->consumed++];
        bool ends_crlf = reader->after_return && byte == '\n';
        reader->after_return = byte == '\r';
        if (ends_crlf)
            continue;
        if (!byte)
            return error_new("line %u holds a zero byte; is this a text file?", reader->number + 1);
        if (!at_end && byte != '\n' && byte != '\r') {
            if (reader->line.length >= MAX_LINE_LENGTH)
                return error_new("line %u is longer than 1 MiB", reader->number + 1);
            text_add_char(&reader->line, (char)byte);
            continue;
        }
        reader->number++;
        *line = tidy(&reader->line);
        if (**line)
            return NULL;
        *line = NULL;
        if (at_end)
            return NULL;
        reader->line.length = 0;
    }
}

bool line_reader_is_drained(const struct line_reader *reader)
{
    /* Neither the rest of a CRLF nor a blank line of that length is a line to return. */
    size_t from = reader->consumed + 2;
    return from >= reader->pending.length ||
           !memchr(reader->pending.data + from, '\n', reader->pending.length - from);
}

void line_reader_guard(struct line_reader *reader)
{
    if (reader->from_utf16)
        iconv_close(TAKE(reader->from_utf16));
    text_guard(&reader->undecoded);
    text_guard(&reader->pending);
    text_guard(&reader->line);
}
