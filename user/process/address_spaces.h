/* The executable mappings of each process, over time. A mapping keeps the span of time in which it
 * held, so a hit is read against the mappings of its own moment, however late. For the drain.
 */
#pragma once

#include "process/files.h"
#include "process/jit.h"
#include "process/snapshot.h"

struct address_spaces;

/* Called when a process maps a file. */
typedef void mapping_listener(void *context, uint32_t pid, struct file *file);

RETURNS_NONNULL struct address_spaces *
address_spaces_new(struct files *files, mapping_listener *listener, void *context);
void address_spaces_free(struct address_spaces *spaces);

struct code_hooks {
    struct jit_hooks jit; /* its context serves the others too */
    /* A process has a MAPPING_MOVED. */
    void (*moved)(void *context, uint32_t pid, const struct mapping *mapping);
    /* A process ended just after it made anonymous memory of the size of a probed file's code
     * executable. mremap sends no event, so this is all that shows of a move by mremap. */
    void (*ended_after_copy)(void *context, uint32_t pid, const struct mapping *original);
};

/* Optional, and before any process is known. */
void address_spaces_set_hooks(struct address_spaces *spaces, struct code_hooks hooks);

/* Reads a running process's mappings from /proc, as having held since that time. */
void address_spaces_read(struct address_spaces *spaces, uint32_t pid, uint64_t since);
/* The same for a process that ran code where nothing is known to be mapped, as after mremap, which
 * sends no event. It serves later hits, and is skipped if the last read is recent. */
void address_spaces_refresh(struct address_spaces *spaces, uint32_t pid);
bool address_spaces_know(const struct address_spaces *spaces, uint32_t pid);

/* ---- The kernel's events, in order of time ---- */

void address_spaces_map(struct address_spaces *spaces, const struct mapped_file *mapped);
void address_spaces_fork(struct address_spaces *spaces, uint32_t parent, uint32_t child,
                         uint64_t time);
void address_spaces_exec(struct address_spaces *spaces, uint32_t pid, uint64_t time);
void address_spaces_exit(struct address_spaces *spaces, uint32_t pid, uint64_t time);
/* Events after that time were lost. From then on, only what /proc still shows is believed. */
void address_spaces_lose_track(struct address_spaces *spaces, uint64_t time);
/* munmap sends no event. This ends the mappings that a listing from /proc lacks. */
void address_spaces_reconcile(struct address_spaces *spaces, const struct maps_listing *listing);

/* ---- Lookups. A time of 0 asks for the latest that is known. ---- */

/* A process's mappings at a time, held for the caller. NULL for a pid of 0. */
struct snapshot *address_spaces_snapshot(struct address_spaces *spaces, uint32_t pid,
                                         uint64_t time);
/* The file that has code or data at an address, borrowed, and the link-time address; or NULL. */
struct object *address_spaces_find_data(struct address_spaces *spaces, uint32_t pid, uint64_t time,
                                        uint64_t address, uint64_t *link_address);
/* The moment of the JIT that had code at an address, held for the caller; see jit_moment. If that
 * JIT is not known, it is an object that gives no names. */
RETURNS_NONNULL struct object *address_spaces_generated_code(struct address_spaces *spaces,
                                                             uint32_t pid, uint64_t time,
                                                             uint64_t address, uint64_t map_size);

struct sweep_findings {
    struct numbers escaped;      /* processes that run on although the kernel reported their exit */
    struct numbers to_reconcile; /* those whose mappings are due to be checked against /proc */
};

/* Forgets what ended before `horizon`. No hit from before that time may be looked up afterwards. */
void address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon,
                          struct sweep_findings *findings);
size_t address_spaces_count(const struct address_spaces *spaces);
