/* Numbers and lines as people type them. Each parser takes a whole string or nothing. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Decimal, or hexadecimal after 0x. */
bool parse_number(const char *string, uint64_t *number);
/* Hexadecimal, with or without 0x, in either case. */
bool parse_hex(const char *string, uint64_t *number);
/* "250ms", "1.5s", "2m"; a bare number counts seconds. */
bool parse_duration(const char *string, uint64_t *nanoseconds);
/* "64K", "8M", "1GiB"; a bare number counts bytes. */
bool parse_size(const char *string, uint64_t *bytes);

/* Reads a text file however it was saved: LF, CRLF or CR, UTF-8 or UTF-16, with or without a
 * byte-order mark. Start from {.fd = ...}.
 */
struct line_reader {
    int fd;
    unsigned number; /* of the last line returned */
    struct text pending;
    size_t consumed;
    struct text line;
    unsigned unit; /* bytes in a code unit; 0 before the first read */
    bool big_endian;
    bool after_return;
    bool ended;
};

#define MAX_LINE_LENGTH ((size_t)1 << 20)

/* Gives the next line that is not blank, trimmed, or NULL at the end. Valid until the next call. */
MUST_CHECK struct error *line_reader_next(struct line_reader *reader, char **line);
/* Whether the next call may have to wait for input. */
bool line_reader_is_drained(const struct line_reader *reader);
void line_reader_guard(struct line_reader *reader);
