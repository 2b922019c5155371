/* Whether two descriptors or paths lead to the same file, and whether a file has changed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It has no padding, so it can be the key of a map. All zeros stands for a file that could not be
 * examined, which is the same as no other. */
struct file_identity {
    uint64_t device, inode, size;
    uint64_t modified, changed; /* mtime and ctime, in nanoseconds */
    uint64_t on_overlay;
};

/* The descriptor may be an O_PATH one. */
struct file_identity file_identity_of(int fd);
/* Follows symbolic links, in the tracer's own file system. */
struct file_identity file_identity_at(const char *path);

/* Each overlay mount shows the files of a container image under a device number of its own, so two
 * files on overlays are the same if their inode numbers, sizes and change times are. */
bool file_is_same(struct file_identity a, struct file_identity b);
/* Whether a file still has the size and modification time that it had. */
bool file_is_unchanged(struct file_identity before, struct file_identity now);
/* A hash of the `length` bytes before offset `end`, or of all if there are fewer. 0 if `end` is 0.
 * A file that has become shorter than `end` gives another hash than it did. */
uint64_t file_tail_hash(int fd, uint64_t end, size_t length);
