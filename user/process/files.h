/* The files that traced processes have mapped, each held open once however many processes,
 * containers and paths lead to it. For one thread.
 */
#pragma once

#include "abi.h"
#include "base/file_identity.h"
#include "object/object.h"

struct file {
    struct object *object;
    struct identity identity;
    uint32_t id; /* what BPF calls it; never used again for another file; 0 if none was left */
    uint64_t last_used;
    uint64_t table_requested; /* when its unwind table was last asked for */
    struct file_identity when_opened;
};

struct files_hooks {
    /* Says which file this is to the kernel. */
    void (*identify)(void *context, int fd, struct identity *identity);
    void (*forget)(void *context, const struct file *file);
    void *context;
};

/* A mapping as the kernel reports it. */
struct mapped_file {
    uint32_t pid;
    uint64_t start, end, offset;
    uint64_t device, inode, generation;
    uint64_t time; /* when it was made, or 0 if that was before tracing began */
    const char *path;
};

struct files;

RETURNS_NONNULL struct files *files_new(struct files_hooks hooks);
void files_free(struct files *files);

/* Each result lasts while its object is held, and at least until the next sweep. */
RETURNS_NONNULL struct file *files_adopt(struct files *files, struct object *object);
/* NULL if the very file that was mapped cannot be had, or is no ELF file. */
struct file *files_open_mapped(struct files *files, const struct mapped_file *mapped, int root);
struct file *files_vdso(struct files *files);
struct file *files_by_id(const struct files *files, uint32_t id);
/* Closes those that nothing has held for a while. */
void files_sweep(struct files *files, uint64_t now);
size_t files_count(const struct files *files);

/* Opens the file of a mapping, or one that has taken its place; -1 if there is none. */
int mapped_file_open(const struct mapped_file *mapped, int root);
/* Without the kernel's " (deleted)". */
RETURNS_NONNULL char *mapped_file_path(const struct mapped_file *mapped);
