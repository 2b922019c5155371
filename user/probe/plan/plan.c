#include "probe/plan/plan.h"

#include "base/file.h"
#include "base/notice.h"
#include "object/loader.h"
#include "probe/compile/program.h"
#include "probe/plan/planner.h"

static struct error *parse_for_tracing(const char *text, const char *default_object,
                                       struct probe **probe)
{
    TRY(probe_parse(text, default_object, probe));
    if ((*probe)->last_line)
        return probe_mark(*probe, (*probe)->function_at,
                          error_usage("a probe takes one line; a range is for 'list --lines'"));
    return NULL;
}

struct error *plan_check_syntax(const struct strings *probes, const char *default_object)
{
    VEC_EACH(text, probes) {
        SCOPED(probe) struct probe *probe = NULL;
        TRY(parse_for_tracing(*text, default_object, &probe));
    }
    return NULL;
}

static void add_target(struct plan_state *state, const struct plan_target *target)
{
    struct target_files files = {.root = target->root,
                                 .under_seccomp = target->under_seccomp,
                                 .is_command = target->program};
    VEC_EACH(object, &target->mapped)
        if ((*object)->kind == OBJECT_FILE)
            VEC_PUSH(&files.loaded, object_hold(*object));
    if (target->program)
        loader_closure(target->root, target->program, &files.loaded);
    VEC_PUSH(&state->targets, files);
}

static void forget_targets(struct plan_state *state)
{
    VEC_EACH(target, &state->targets)
        objects_guard(&target->loaded);
    VEC_FREE(&state->targets);
}

struct error *planner_start(const struct plan_options *options, struct plan **out)
{
    SCOPED(plan) struct plan *plan = NEW(struct plan);
    struct plan_state *state = plan->state = NEW(struct plan_state);
    state->options = *options;
    state->options.targets = NULL;
    state->options.max_sites = options->max_sites ?: DEFAULT_MAX_SITES;
    state->types = types_new(NULL);
    for (size_t i = 0; i < options->target_count; i++)
        add_target(state, &options->targets[i]);
    if (!options->target_count && !options->open_ended)
        add_target(state, &(struct plan_target){.root = OWN_ROOT});
    if (options->net_filter)
        TRY(net_compile_filter(plan, options->net_filter));
    *out = TAKE(plan);
    return NULL;
}

static bool mark_seen(struct plan_state *state, unsigned probe, const struct object *object)
{
    const uint64_t key[] = {probe, object->serial};
    return map_add(&state->seen, KEY(key));
}

static struct error *add_timer(struct plan *plan, unsigned index)
{
    const struct probe *probe = plan->state->probes.items[index];
    SCOPED(site) struct site *site = site_new(plan, index, SITE_PROFILE, NULL);
    SCOPED(scope) struct scope scope = scope_of_kernel(plan->state);
    site->frequency = probe->frequency;
    site->entry.flags = SITE_TIMER;
    scope.has_registers = true;
    TRY(program_compile(probe, &scope, site, NULL));
    sites_commit(plan, TAKE(site));
    return NULL;
}

static struct error *add_probe(struct plan *plan, unsigned index)
{
    struct plan_state *state = plan->state;
    const struct probe *probe = state->probes.items[index];
    bool has_tuples = probe->kind == PLACE_KERNEL || probe->kind == PLACE_TRACEPOINT;
    if (!has_tuples && (state->options.net_filter || state->options.by_netns))
        return error_hint(error_usage("%s cannot apply to %s, which has no socket or packet",
                                      state->options.net_filter ? "--net" : "--netns",
                                      probe->place),
                          "probe a kernel function such as tcp_sendmsg; it has the user stack too");
    if (probe->kind == PLACE_PROFILE)
        return add_timer(plan, index);
    if (probe->kind == PLACE_TRACEPOINT)
        return tracepoints_add_sites(plan, index);
    plan->may_need_ops |=
        probe->requests.count || probe->condition || probe->returns || probe->kind == PLACE_USDT;
    plan->has_user_probes |= probe->kind != PLACE_KERNEL && probe->object;
    SCOPED(points) struct points points = {0};
    TRY(planner_find(state, probe, &points));
    VEC_EACH(point, &points)
        mark_seen(state, index, point->binary->object);
    return sites_add_points(plan, index, &points);
}

struct error *plan_make(const struct strings *probes, const struct plan_options *options,
                        struct plan **out)
{
    SCOPED(plan) struct plan *plan = NULL;
    TRY(planner_start(options, &plan));
    SCOPED(map) struct map texts = {0};
    VEC_EACH(text, probes) {
        SCOPED(probe) struct probe *probe = NULL;
        TRY(parse_for_tracing(*text, options->default_object, &probe));
        if (!map_add(&texts, STRING_KEY(probe->text)))
            continue;
        VEC_PUSH(&plan->names, xstrdup(probe->name ?: probe->place));
        VEC_PUSH(&plan->state->probes, TAKE(probe));
    }
    for (unsigned i = 0; i < plan->names.count; i++) {
        TRY(add_probe(plan, i));
        TRY(sites_check_count(plan, 0));
    }
    forget_targets(plan->state);
    plan->state->extending = true;
    *out = TAKE(plan);
    return NULL;
}

static void free_btf(void *btf)
{
    btf__free(btf);
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    struct plan_state *state = plan->state;
    VEC_EACH(site, &plan->sites)
        site_release(*site);
    VEC_EACH(probe, &state->probes)
        probe_free(*probe);
    VEC_EACH(binary, &state->binaries)
        binary_close(*binary);
    forget_targets(state);
    types_free(state->types);
    map_clear(&state->module_btf, free_btf);
    map_guard(&state->seen);
    map_guard(&state->taken);
    objects_guard(&state->modules);
    VEC_FREE(&state->binaries);
    VEC_FREE(&state->probes);
    VEC_FREE(&plan->sites);
    VEC_FREE(&plan->filter);
    strings_guard(&plan->names);
    free(state);
    free(plan);
}

static bool names_path(const struct probe *probe, const char *path)
{
    return (probe->kind == PLACE_USER || probe->kind == PLACE_USDT) &&
           loader_name_matches(probe->object, path);
}

bool plan_wants(const struct plan *plan, const char *path)
{
    VEC_EACH(probe, &plan->state->probes)
        if (names_path(*probe, path))
            return true;
    return false;
}

static struct error *extend_probe(struct plan *plan, unsigned index, struct binary *binary)
{
    SCOPED(points) struct points points = {0};
    TRY(planner_find_in(binary, plan->state->probes.items[index], &points));
    if (!points.count)
        return error_new("it has no such place");
    return sites_add_points(plan, index, &points);
}

void plan_extend(struct plan *plan, struct object *object, struct sites *late)
{
    SCOPED(binary) struct binary *binary = NULL;
    struct plan extension = {.names = plan->names, .sites = *late, .state = plan->state};
    for (unsigned i = 0; object->kind == OBJECT_FILE && i < plan->names.count; i++) {
        const uint64_t key[] = {i, object->serial};
        if (!names_path(plan->state->probes.items[i], object->path) ||
            map_find(&plan->state->seen, KEY(key)))
            continue;
        binary = binary ?: binary_open(object, NULL, true);
        SCOPED(error)
        struct error *error = binary->arch == arch_host()
                                  ? extend_probe(&extension, i, binary)
                                  : error_new("it is not for %s", arch_host()->name);
        if (error)
            notice_once(NOTICE_WARNING, "%s is not probed in %s: %s", plan->names.items[i],
                        object->path, error->message);
    }
    map_guard(&plan->state->taken);
    *late = extension.sites;
}
