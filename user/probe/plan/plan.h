/* From probe text to sites: the places to attach to, each with the program that fetches its values
 * and tests its condition. Nothing here touches BPF. A plan is for one thread at a time, but a site
 * never moves or changes, and any thread may read it.
 */
#pragma once

#include <linux/filter.h>

#include "abi.h"
#include "base/text.h"
#include "symbol/kernel.h"

enum site_kind {
    SITE_KPROBE,
    SITE_KRETPROBE,
    SITE_UPROBE, /* also a USDT marker, and a return instruction */
    SITE_URETPROBE,
    SITE_TRACEPOINT,
    SITE_PROFILE,
    SITE_WATCH,
};

struct value_layout;

struct site {
    atomic_uint references;
    enum site_kind kind;
    unsigned probe; /* index of its probe */
    char *label;    /* the `probe` of its hits: NAME, or the place, with a glob's match filled in */
    char *description; /* for messages: "libc.so.6:malloc+0x0" */
    bool optional;     /* matched by a glob: if the kernel refuses it, the rest go on */

    struct object *object;    /* held; NULL for a tracepoint or timer, or if addresses are hidden */
    uint64_t address;         /* as a frame has it */
    uint64_t file_offset;     /* user sites */
    uint64_t semaphore;       /* file offset of a USDT marker's semaphore, or 0 */
    uint64_t runtime_address; /* kernel sites; 0 if addresses are hidden */
    char *symbol;             /* kernel sites: the function, with `offset` into it */
    char *module;             /* or NULL */
    uint64_t offset;
    bool unique_name;     /* no other kernel function has that name */
    bool reads_arguments; /* on a function's entry, and its program reads only argument registers */
    bool plain_arguments; /* and BTF shows that each parameter has one register of its own */
    bool reads_user_memory;

    uint64_t tracepoint_id;
    unsigned frequency;
    unsigned watch_size;

    /* `probe` and `first_op` are left for the loader. SITE_SILENT sites are attached last. */
    struct site_entry entry;
    VEC(struct op) ops;
    struct value_layout *layout;
};

struct sites {
    VEC_FIELDS(struct site *);
};

/* Any thread may call these. The second accepts NULL. */
struct site *site_hold(struct site *site);
void site_release(struct site *site);
DEFINE_GUARD(site, struct site *, site_release)

/* Where the traced processes find their programs and libraries. */
struct plan_target {
    int root;              /* borrowed; OWN_ROOT, or a process's root directory */
    const char *program;   /* a command that is about to run, or NULL */
    struct objects mapped; /* borrowed: what a running process has mapped, its program first */
    bool under_seccomp;
};

struct plan_options {
    const char *default_object; /* -x */
    const char *net_filter;     /* --net */
    bool by_netns;
    bool wants_tuples; /* kernel sites store their socket or packet even without a filter */
    bool counting;     /* values become part of a key: $duration is put in buckets */
    bool open_ended;   /* more processes may come, so an object that is not found yet is no error */
    bool whole_host;   /* the targets are not all that will be traced */
    unsigned max_sites;
    struct kernel *kernel;
    const struct plan_target *targets;
    size_t target_count;
    /* Gives the one object that stands for a file, however it was reached, held for the caller.
     * Takes `object`. May be NULL. */
    struct object *(*canonical)(void *context, struct object *object);
    void *context;
};

#define DEFAULT_MAX_SITES 4096

struct plan {
    struct strings names; /* of the probes: NAME, or the place as typed */
    struct sites sites;
    VEC(struct sock_filter) filter; /* --net, for packets that start at their IP header */
    bool has_user_probes;           /* though perhaps no site for them yet */
    bool may_need_ops;              /* in sites to come, even if in none so far */
    struct plan_state *state;
};

/* Checks the syntax alone, which needs no privilege and no file. */
MUST_CHECK struct error *plan_check_syntax(const struct strings *probes,
                                           const char *default_object);
/* For the main thread, since it uses the symbolizers that are kept with objects. */
MUST_CHECK struct error *plan_make(const struct strings *probes, const struct plan_options *options,
                                   struct plan **plan);
void plan_free(struct plan *plan);
DEFINE_GUARD(plan, struct plan *, plan_free)

/* Appends to `late` the sites that the probes have in an object that turned up after plan_make, and
 * the caller releases them. The plan keeps nothing of the object, so the caller must pass each one
 * only once; an object that plan_make used yields no site. Reports trouble as notices. It may wait
 * for a download. Meanwhile other threads may read all of the plan but its state. */
void plan_extend(struct plan *plan, struct object *object, struct sites *late);
/* Whether some probe names an object of this path. Cheap, and safe on any thread. */
bool plan_wants(const struct plan *plan, const char *path);
