/* A code object that frames refer to: a file, the kernel, one section of a module,
 * or the code that a process generated. It outlives the file's name and the process. Any thread may
 * hold one; its public fields do not change once it is shared.
 */
#pragma once

#include <stdatomic.h>

#include "object/elf.h"

/* These numbers are part of the recording format. */
enum object_kind {
    OBJECT_FILE = 0,
    OBJECT_KERNEL = 1,
    OBJECT_MODULE = 2,
    OBJECT_KERNEL_CODE = 3, /* BPF programs and other code that the kernel generated */
    OBJECT_JIT = 4,
};

/* Data that a higher layer keeps with an object. One thread uses each, and whichever thread
 * releases the object last destroys it. */
enum object_extension {
    EXTENSION_FALLBACK_NAMES,
    EXTENSION_SYMBOLIZER,
    EXTENSION_UNWIND_INFO,
    EXTENSIONS
};

struct object {
    atomic_uint references;
    enum object_kind kind;
    uint64_t serial; /* unique in this run */
    char *path;      /* as the target sees it, or "[name]" */
    struct build_id build_id;
    struct segments segments;
    int fd;        /* the file itself, or -1 */
    int root;      /* the target's root directory, or OWN_ROOT */
    bool recorded; /* known only from a recording */

    char *release;   /* kernel and modules */
    char *section;   /* of a module; addresses count from its start */
    uint64_t anchor; /* the link-time address that the kernel's _stext is taken to have */
    uint64_t slide;  /* of the kernel or a module's section: run-time minus link-time address */
    char *map_path;  /* of a JIT's perf map, under `root` */
    struct object *parent; /* held; in a recording, the JIT that this is one function of */

    struct {
        void *data;
        void (*destroy)(void *data);
    } extensions[EXTENSIONS];
};

struct objects {
    VEC_FIELDS(struct object *);
};

RETURNS_NONNULL struct object *object_new(enum object_kind kind, const char *path);
/* Keeps duplicates of `fd` and `root`. */
MUST_CHECK struct error *object_from_fd(int fd, int root, const char *path, struct object **object);
MUST_CHECK struct error *object_open(int root, const char *path, struct object **object);
/* Both accept NULL. */
struct object *object_hold(struct object *object);
void object_release(struct object *object);
DEFINE_GUARD(object, struct object *, object_release)
void objects_guard(struct objects *objects);

/* Keeps a duplicate of `root`. */
void object_set_root(struct object *object, int root);
void object_extend(struct object *object, enum object_extension which, void *data,
                   void (*destroy)(void *data));
/* The caller's own handle on the file, or NULL. */
struct elf_file *object_open_elf(const struct object *object);

static inline bool object_is_kernel(const struct object *object)
{
    return object->kind != OBJECT_FILE && object->kind != OBJECT_JIT;
}
