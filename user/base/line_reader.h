/* Reads a text file however it was saved: LF, CRLF or CR; UTF-8 with or without a byte-order mark,
 * or UTF-16 with one. Lines come out as UTF-8.
 */
#pragma once

#include <iconv.h>

#include "base/error.h"
#include "base/text.h"

/* Start from {.fd = ...}, which is borrowed. */
struct line_reader {
    int fd;
    unsigned number; /* of the last line returned */

    iconv_t from_utf16; /* NULL for UTF-8 */
    struct text undecoded;
    struct text pending; /* UTF-8, of which `consumed` bytes have been returned */
    size_t consumed;
    struct text line;
    bool started, ended;
    bool after_return;
};

#define MAX_LINE_LENGTH ((size_t)1 << 20)

/* Gives the next line that is not blank, trimmed, or NULL at the end. Valid until the next call. */
MUST_CHECK struct error *line_reader_next(struct line_reader *reader, char **line);
/* Whether the next call may have to wait for input. */
bool line_reader_is_drained(const struct line_reader *reader);
void line_reader_guard(struct line_reader *reader);
