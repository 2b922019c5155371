/* The files that traced processes have mapped, each held open once however many processes,
 * containers and paths lead to it. For the drain.
 *
 * A file that nothing has held for ten seconds goes in two steps, one sweep apart. First it is
 * withdrawn, so that BPF stops finding it. Then, when no hit can name its id any more, it is closed
 * and the id is free for another file.
 */
#pragma once

#include "abi.h"
#include "base/file_identity.h"
#include "object/object.h"
#include "process/proc.h"

/* It lasts as long as its object is held, and at least until the next sweep. Other threads that
 * hold the object may read `object`, `identity` and the atomic fields. */
struct file {
    struct object *object;
    struct identity identity;
    _Atomic uint32_t id;              /* BPF's number for it; 0 while none is free */
    _Atomic uint64_t table_requested; /* when its unwind table last was, or 0 */
    size_t mappings;                  /* in all address spaces */
    bool probed;                      /* some probe names it */
    /* Another open file has its name, inode number and generation, as in two snapshots of btrfs.
     * The kernel's report of a mapping does not tell them apart. */
    bool has_twin;
    struct file_identity when_opened;
    uint64_t last_used, last_mapped, next_unmapped_report;
};

struct files_hooks {
    /* Gives the key by which BPF knows the file. */
    void (*identify)(void *context, int fd, struct identity *identity);
    /* No process maps this `probed` file. Repeated, ever less often, for as long as that lasts. */
    void (*unmapped)(void *context, const struct file *file);
    void (*withdraw)(void *context, const struct file *file);
    /* Takes the last reference to the object, whose release can be slow. */
    void (*close)(void *context, const struct file *file);
    void *context;
};

struct files;

/* Ids run from 1 to `id_count`. */
RETURNS_NONNULL struct files *files_new(struct files_hooks hooks, uint32_t id_count);
void files_free(struct files *files);

/* The file of an object that was opened elsewhere. If the file is known, it has another object. */
RETURNS_NONNULL struct file *files_adopt(struct files *files, struct object *object);
struct process_root {
    int fd;
    bool confirmed; /* seen in /proc since the last exec, and not just inherited */
};

/* NULL if the very file that was mapped cannot be opened, or is no ELF file. `presumed` tells that
 * the process did not lead to the file, so that it may be a twin of the true one. */
struct file *files_open_mapped(struct files *files, const struct mapped_file *mapped,
                               struct process_root root, bool *presumed);
/* NULL if this process has no vDSO. */
struct file *files_vdso(struct files *files);
/* NULL if no file has that id. */
struct file *files_by_id(const struct files *files, uint32_t id);
/* An epoch must have ended and closed since the last call. Appends the ids that it freed,
 * which the caller must purge from BPF's caches before it adds another file. */
void files_sweep(struct files *files, uint64_t now, struct numbers *freed_ids);
size_t files_count(const struct files *files);
