/* The running kernel and its modules. Only this converts between their run-time and link-time
 * addresses. Any thread may call these; they share a lock, which is held while kallsyms is read.
 */
#pragma once

#include "object/object.h"

struct kernel;

/* Reads the release and the build-id. kallsyms is read when first needed. */
RETURNS_NONNULL struct kernel *kernel_open(void);
/* The same, with /proc and /sys taken from under a folder. */
RETURNS_NONNULL struct kernel *kernel_open_under(const char *folder);
void kernel_close(struct kernel *kernel);
DEFINE_GUARD(kernel, struct kernel *, kernel_close)

/* The kernel's own object, with its slide and the names from kallsyms. Borrowed. */
RETURNS_NONNULL struct object *kernel_object(struct kernel *kernel);
/* Whether kptr_restrict, or a lack of CAP_SYSLOG, hides every address. Names are still listed. */
bool kernel_hides_addresses(struct kernel *kernel);

/* Appends an object for each section of each loaded module, code and data. Each has the names from
 * kallsyms; `slide` is the section's run-time address. */
void kernel_modules(struct kernel *kernel, struct objects *sections);

struct kernel_location {
    struct object *object; /* held for the caller; NULL if nothing is known to be there */
    uint64_t address;      /* a frame's address in that object */
    char symbol[128];      /* from kallsyms; "" if there is none */
};

/* Notices modules and BPF programs that came or went since the last call. */
struct kernel_location kernel_locate(struct kernel *kernel, uint64_t runtime_address);

static inline uint64_t kernel_runtime_address(const struct object *object, uint64_t frame_address)
{
    return frame_address + object->slide;
}
