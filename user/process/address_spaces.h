/* Who had what code mapped, and when. A mapping keeps the span of time in which it held, so that a
 * hit is read against the mappings of its own moment however late it is looked at. For one thread.
 */
#pragma once

#include "process/files.h"

enum mapping_kind {
    MAPPING_FILE,
    MAPPING_GENERATED,
    MAPPING_UNREADABLE
};

struct mapping {
    uint64_t start, end, offset;
    uint64_t since, until;
    enum mapping_kind kind;
    struct file *file;     /* for MAPPING_FILE */
    struct object *object; /* held */
};

struct address_spaces;

/* Called when a process maps a file. */
typedef void mapping_listener(void *context, uint32_t pid, struct file *file);

RETURNS_NONNULL struct address_spaces *
address_spaces_new(struct files *files, mapping_listener *listener, void *context);
void address_spaces_free(struct address_spaces *spaces);

/* Reads a running process's mappings from /proc, as having held since that time. */
void address_spaces_read(struct address_spaces *spaces, uint32_t pid, uint64_t since);
bool address_spaces_know(const struct address_spaces *spaces, uint32_t pid);

/* Events, in order of time. */
void address_spaces_map(struct address_spaces *spaces, const struct mapped_file *mapped);
void address_spaces_fork(struct address_spaces *spaces, uint32_t parent, uint32_t child,
                         uint64_t time);
void address_spaces_exec(struct address_spaces *spaces, uint32_t pid, uint64_t time);
void address_spaces_exit(struct address_spaces *spaces, uint32_t pid, uint64_t time);
/* Events after that time were lost. From then on, only what /proc still shows is believed. */
void address_spaces_lose_track(struct address_spaces *spaces, uint64_t time);

/* NULL if no code was there. A time of 0 asks for the last that was. Valid until the next change.
 */
const struct mapping *address_spaces_find(struct address_spaces *spaces, uint32_t pid,
                                          uint64_t time, uint64_t address);
/* The link-time address of code or data in one of a process's files. */
struct object *address_spaces_find_data(struct address_spaces *spaces, uint32_t pid, uint64_t time,
                                        uint64_t address, uint64_t *link_address);
/* What stands for the code that a process generated, or NULL. */
struct object *address_spaces_generated_code(const struct address_spaces *spaces, uint32_t pid);

/* Forgets what ended before that time. Appends the processes that run on although their events
 * said that they had ended. */
void address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon, struct numbers *escaped);
size_t address_spaces_count(const struct address_spaces *spaces);
