/* What the parts of a plan share while it is made. */
#pragma once

#include "base/map.h"
#include "probe/compile/types.h"
#include "probe/locate/point.h"
#include "probe/plan/plan.h"

struct target_files {
    int root;
    bool under_seccomp, is_command;
    struct objects loaded; /* the program first */
};

struct plan_state {
    struct plan_options options; /* without its targets */
    VEC(struct probe *) probes;
    VEC(struct target_files) targets;
    VEC(struct binary *) binaries;
    struct objects modules;
    bool modules_listed;
    struct map module_btf;
    struct types *types;
    struct map seen;          /* probe and object */
    struct map taken;         /* probe, object, address and kind */
    bool filter_reads_packet; /* more than addresses, protocol and ports */
    bool extending;
};

/* A plan with no probe yet. */
MUST_CHECK struct error *planner_start(const struct plan_options *options, struct plan **plan);

/* ---- locate.c ---- */

/* The points of a function, line, address, marker or variable in every object that the probe
 * names. Finding none is an error unless an object may yet come. */
MUST_CHECK struct error *planner_find(struct plan_state *state, const struct probe *probe,
                                      struct points *points);
/* The same in one binary, where finding none is no error. */
MUST_CHECK struct error *planner_find_in(struct binary *binary, const struct probe *probe,
                                         struct points *points);
RETURNS_NONNULL struct binary *planner_binary(struct plan_state *state, struct object *object);
/* That of the kernel if `module` is NULL. NULL if there is none. */
const struct btf *planner_btf(struct plan_state *state, const char *module);

/* ---- sites.c ---- */

/* A site that is not in the plan yet. `point` may be NULL. */
RETURNS_NONNULL struct site *site_new(const struct plan *plan, unsigned probe, enum site_kind kind,
                                      const struct point *point);
/* Takes the site, and drops it if the probe has one like it. */
void sites_commit(struct plan *plan, struct site *site);
MUST_CHECK struct error *sites_add_points(struct plan *plan, unsigned probe, struct points *points);
MUST_CHECK struct error *sites_check_count(const struct plan *plan, size_t more);

/* The places of one probe that got no site. */
struct skipped {
    struct error *first;
    size_t count;
    struct text names;
};

void skipped_guard(struct skipped *skipped);
/* Takes the error. */
void skipped_note(struct skipped *skipped, const char *name, struct error *error, bool quietly);
/* A warning if some places remain, else the first error. */
MUST_CHECK struct error *skipped_report(struct skipped *skipped, const struct probe *probe,
                                        size_t total, bool some_remain);

/* ---- One file each ---- */

MUST_CHECK struct error *returns_add_sites(struct plan *plan, unsigned probe, struct point *point);
MUST_CHECK struct error *tracepoints_add_sites(struct plan *plan, unsigned probe);
MUST_CHECK struct error *watch_find_points(struct binary *binary, const struct probe *probe,
                                           struct points *points);
MUST_CHECK struct error *watch_add_site(struct plan *plan, unsigned probe, struct point *point);
void usdt_find_points(struct binary *binary, const struct probe *probe, struct points *points);
RETURNS_NONNULL struct error *usdt_explain_none(struct binary *binary, const struct probe *probe);
MUST_CHECK struct error *net_compile_filter(struct plan *plan, const char *filter);
