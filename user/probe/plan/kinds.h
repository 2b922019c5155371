/* The kinds of site: what each is, and how the planner adds it. */
#pragma once

#include "probe/plan/site.h"

/* As --dry-run shows it: "kprobe", "uretprobe" and so on. */
const char *site_kind_name(const struct site *site);
/* These two include the return probes of their kind. */
bool site_is_uprobe(const struct site *site);
bool site_is_kprobe(const struct site *site);
/* Whether the kernel fires the site from a return trampoline. A uprobe on a return instruction is
 * not such a site. */
bool site_is_return(const struct site *site);

/* The rest is for probe/plan. */
struct planner;
struct points;

/* Adds the sites of the planner's current probe. `points` are where the locator found it, or NULL
 * for a probe that the locator does not handle. */
MUST_CHECK struct error *kinds_add_sites(struct planner *planner, struct points *points);
/* Fails if there is a network filter, and the current probe can have no socket or packet. */
MUST_CHECK struct error *kinds_check_filter(const struct planner *planner);
