/* Numbers as people type them. Each parser takes a whole string or nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Decimal, or hexadecimal after 0x. */
bool parse_number(const char *string, uint64_t *number);
/* Hexadecimal, with or without 0x, in either case. */
bool parse_hex(const char *string, uint64_t *number);
/* "250ms", "1.5s", "2m"; a bare number counts seconds. */
bool parse_duration(const char *string, uint64_t *nanoseconds);
/* "64K", "8M", "1GiB"; a bare number counts bytes. */
bool parse_size(const char *string, uint64_t *bytes);
