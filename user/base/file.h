/* Opening and reading files whose names may come from a target. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

/* As `root`: the tracer's own file system and working directory. */
#define OWN_ROOT (-1)

/* Opens a regular file for reading, or returns -1 with errno set (EINVAL for any other kind of
 * file, which is never opened and so cannot block). Under a `root`, neither ".." nor a symbolic
 * link leads out of it.
 */
int file_open(int root, const char *path);
/* An O_PATH descriptor of any kind of file, under the same rules. */
int file_locate(int root, const char *path);
/* Appends at most `limit` bytes of a regular file. */
bool file_read(int root, const char *path, size_t limit, struct text *contents);
/* The contents of a small file of the tracer's own, such as one in /proc, without the final
 * newline; or NULL. */
PRINTF(1, 2) char *file_contents(const char *path_format, ...);
/* The target of a symbolic link, or NULL. */
PRINTF(1, 2) char *file_link(const char *path_format, ...);
/* Appends the names in a directory, sorted. */
bool file_list(int root, const char *path, struct strings *names);
/* Returns 0 or an errno value. */
int file_write_all(int fd, const void *bytes, size_t size);
/* A descriptor of an anonymous file that holds the bytes, or -1. */
int file_from_memory(const void *bytes, size_t size);
/* Lets this process, and its children from now on, open as many files as the hard limit allows. */
void file_raise_limit(void);

const char *path_base(const char *path);
RETURNS_NONNULL char *path_directory(const char *path);
/* Removes "." and "dir/.." in place, without looking at the file system. */
void path_normalize(char *path);
/* Whether `tail` is the path or its last components. */
bool path_has_tail(const char *path, const char *tail);
