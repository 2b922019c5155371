/* Who had what code mapped, and when. A mapping keeps the span of time in which it held, so that a
 * hit is read against the mappings of its own moment however late it is looked at. For one thread.
 */
#pragma once

#include "process/files.h"

enum region_kind {
    REGION_FILE,
    REGION_GENERATED,
    REGION_UNREADABLE
};

struct region {
    uint64_t start, end, offset;
    uint64_t since, until;
    enum region_kind kind;
    struct file *file;     /* for REGION_FILE */
    struct object *object; /* held */
};

struct spaces;

/* Called when a process maps a file. */
typedef void mapping_listener(void *context, uint32_t pid, struct file *file);

RETURNS_NONNULL struct spaces *spaces_new(struct files *files, mapping_listener *listener,
                                          void *context);
void spaces_free(struct spaces *spaces);

/* Reads a running process's mappings from /proc, as having held since that time. */
void spaces_read(struct spaces *spaces, uint32_t pid, uint64_t since);
bool spaces_know(const struct spaces *spaces, uint32_t pid);

/* Events, in order of time. */
void spaces_map(struct spaces *spaces, const struct mapped_file *mapped);
void spaces_fork(struct spaces *spaces, uint32_t parent, uint32_t child, uint64_t time);
void spaces_exec(struct spaces *spaces, uint32_t pid, uint64_t time);
void spaces_exit(struct spaces *spaces, uint32_t pid, uint64_t time);
/* Events after that time were lost. From then on, only what /proc still shows is believed. */
void spaces_lose_track(struct spaces *spaces, uint64_t time);

/* NULL if no code was there. A time of 0 asks for the last that was. Valid until the next change.
 */
const struct region *spaces_find(struct spaces *spaces, uint32_t pid, uint64_t time,
                                 uint64_t address);
/* The link-time address of code or data in one of a process's files. */
struct object *spaces_find_data(struct spaces *spaces, uint32_t pid, uint64_t time,
                                uint64_t address, uint64_t *link_address);
/* What stands for the code that a process generated, or NULL. */
struct object *spaces_generated_code(const struct spaces *spaces, uint32_t pid);

/* Forgets what ended before that time. Appends the processes that run on although their events
 * said that they had ended. */
void spaces_sweep(struct spaces *spaces, uint64_t horizon, struct numbers *escaped);
size_t spaces_count(const struct spaces *spaces);
