/* From points to sites. */
#include <errno.h>

#include "base/glob.h"
#include "base/notice.h"
#include "event/layout.h"
#include "probe/compile/program.h"
#include "probe/locate/code.h"
#include "probe/locate/dies.h"
#include "probe/plan/planner.h"

#define MAX_SKIPPED_SHOWN 8

static char *label_of(const struct probe *probe, const struct point *point)
{
    if (probe->name || !point || !point->name || !probe->function)
        return xstrdup(probe->name ?: probe->place);
    if (probe->kind == PLACE_USDT)
        return glob_has_wildcard(probe->place) ? xformat("usdt:%s:%s", probe->object, point->name)
                                               : xstrdup(probe->place);
    const char *start = probe->text + (probe->function_at);
    if (!point->optional || !glob_has_wildcard(probe->function) ||
        !starts_with(start, probe->function))
        return xstrdup(probe->place);
    return xformat("%.*s%s%s", (int)probe->function_at, probe->place, point->name,
                   probe->place + probe->function_at + strlen(probe->function));
}

static void set_address(struct site *site, const struct point *point)
{
    struct binary *binary = point->binary;
    const struct symbol *symbol = point->symbol;
    const char *owner = binary->kernel && !binary->module ? "kernel" : binary->name;
    uint64_t offset = symbol ? point->address - symbol->address : 0;
    site->description = symbol ? xformat("%s:%s+0x%jx", owner, symbol->name, (uintmax_t)offset)
                               : xformat("%s:0x%jx", owner, (uintmax_t)point->address);
    site->optional = point->optional;
    site->address = symbolizer_frame_address(binary->symbolizer, point->address);
    if (!binary->kernel) {
        site->object = object_hold(binary->object);
        segments_offset_of(&binary->object->segments, point->address, &site->file_offset);
        site->semaphore = point->semaphore;
        return;
    }
    if (binary_runtime_address(binary, point->address, &site->runtime_address))
        site->object = object_hold(binary->object);
    site->symbol = xstrdup(symbol ? symbol->name : "");
    site->module = xstrdup_or_null(binary->module);
    site->offset = offset;
    site->unique_name = point->unique;
    site->entry.flags = SITE_IN_KERNEL;
}

struct site *site_new(const struct plan *plan, unsigned probe, enum site_kind kind,
                      const struct point *point)
{
    struct site *site = NEW(struct site);
    site->references = 1;
    site->kind = kind;
    site->probe = probe;
    site->label = label_of(plan->state->probes.items[probe], point);
    if (point)
        set_address(site, point);
    else
        site->description = xstrdup(plan->state->probes.items[probe]->place);
    return site;
}

struct site *site_hold(struct site *site)
{
    site->references++;
    return site;
}

void site_release(struct site *site)
{
    if (!site || --site->references)
        return;
    object_release(site->object);
    layout_free(site->layout);
    VEC_FREE(&site->ops);
    free(site->label);
    free(site->description);
    free(site->symbol);
    free(site->module);
    free(site);
}

void sites_commit(struct plan *plan, struct site *site)
{
    const uint64_t key[] = {site->probe, site->kind, site->object ? site->object->serial : 0,
                            site->address};
    if (site->object && !map_add(&plan->state->taken, KEY(key)))
        site_release(site);
    else
        VEC_PUSH(&plan->sites, site);
}

struct error *sites_check_count(const struct plan *plan, size_t more)
{
    unsigned most = plan->state->options.max_sites;
    if (plan->sites.count + more <= most)
        return NULL;
    return error_hint(
        error_new("the probes have %zu sites, and the limit is %u", plan->sites.count + more, most),
        "narrow the pattern, or raise the limit with --max-probes");
}

static struct error *make_site(struct plan *plan, unsigned index, struct point *point,
                               bool *wants_prologue, struct site **out)
{
    const struct probe *probe = plan->state->probes.items[index];
    SCOPED(site)
    struct site *site =
        site_new(plan, index, point->binary->kernel ? SITE_KPROBE : SITE_UPROBE, point);
    SCOPED(scope) struct scope scope = scope_of_point(plan->state, point);
    TRY(program_compile(probe, &scope, site, NULL));
    *wants_prologue = scope.wants_prologue;
    site_release(*out);
    *out = TAKE(site);
    return NULL;
}

static struct error *add_point(struct plan *plan, unsigned index, struct point *point)
{
    const struct probe *probe = plan->state->probes.items[index];
    if (probe->kind == PLACE_WATCH)
        return watch_add_site(plan, index, point);
    if (probe->returns)
        return returns_add_sites(plan, index, point);
    if (point->binary->kernel && !point->symbol)
        return error_new("no kernel function holds 0x%jx", (uintmax_t)point->address);
    if (!point->binary->kernel) {
        if (!point->entry)
            TRY(code_check_boundary(point->binary, point->address));
        uint64_t address = code_first_probeable(point->binary, point->address);
        if (!address || (address != point->address && probe->has_offset))
            return error_new("the kernel cannot probe the instruction at 0x%jx in %s safely",
                             (uintmax_t)point->address, point->binary->name);
        point->entry &= address == point->address;
        point->address = address;
    }
    SCOPED(site) struct site *site = NULL;
    bool wants_prologue = false;
    TRY(make_site(plan, index, point, &wants_prologue, &site));
    uint64_t later = wants_prologue && !probe->has_offset ? lines_after_prologue(point) : 0;
    if (later) {
        point->address = later;
        point->entry = false;
        TRY(make_site(plan, index, point, &wants_prologue, &site));
    }
    sites_commit(plan, TAKE(site));
    return NULL;
}

void skipped_guard(struct skipped *skipped)
{
    error_free(skipped->first);
    text_guard(&skipped->names);
}

void skipped_note(struct skipped *skipped, const char *name, struct error *error, bool quietly)
{
    int length = (int)strcspn(error->message, "\n");
    if (!quietly && skipped->count++ < MAX_SKIPPED_SHOWN)
        text_printf(&skipped->names, "\n%s: %.*s", name, length, error->message);
    else if (!quietly)
        notice(NOTICE_DETAIL, "skipped %s: %.*s", name, length, error->message);
    if (skipped->first)
        error_free(error);
    else
        skipped->first = error;
}

struct error *skipped_report(struct skipped *skipped, const struct probe *probe, size_t total,
                             bool some_remain)
{
    if (!some_remain)
        return TAKE(skipped->first);
    if (skipped->count)
        notice(NOTICE_WARNING, "%s: skipped %zu of %zu places%s:%s", probe->place, skipped->count,
               total, skipped->count > MAX_SKIPPED_SHOWN ? " (-v lists all)" : "",
               text_string(&skipped->names));
    return NULL;
}

struct error *sites_add_points(struct plan *plan, unsigned index, struct points *points)
{
    const struct probe *probe = plan->state->probes.items[index];
    const struct plan_options *options = &plan->state->options;
    if (!options->net_filter && !options->by_netns && !probe->requests.count)
        TRY(sites_check_count(plan, points->count));
    SCOPED(skipped) struct skipped skipped = {0};
    size_t before = plan->sites.count;
    VEC_EACH(point, points) {
        /* One copy among many may be in code that the kernel keeps probes out of. */
        bool may_skip = points->count > 1 && (point->inlined || !point->entry);
        struct error *error = add_point(plan, index, point);
        if (error && !point->optional && !may_skip)
            return error;
        /* Under a network filter, a glob does not match what has no socket or packet. */
        if (error)
            skipped_note(&skipped, point->symbol ? point->symbol->name : probe->place, error,
                         error->code == ENOTSOCK && point->optional);
        else if (may_skip && point->binary->kernel && plan->sites.count > before)
            (*VEC_LAST(&plan->sites))->optional = true;
        TRY(sites_check_count(plan, 0));
    }
    return skipped_report(&skipped, probe, points->count, plan->sites.count > before);
}
