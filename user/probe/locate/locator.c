/* Which objects a probe names, and what to say when its place is in none of them. */
#include <errno.h>

#include "base/file.h"
#include "base/file_identity.h"
#include "base/glob.h"
#include "base/notice.h"
#include "base/suggest.h"
#include "kernel/btf.h"
#include "object/elf_tables.h"
#include "object/loader.h"
#include "probe/plan/planner.h"

struct binaries {
    VEC_FIELDS(struct binary *);
};

struct binary *planner_binary(struct plan_state *state, struct object *object)
{
    VEC_EACH(binary, &state->binaries)
        if ((*binary)->object == object)
            return *binary;
    VEC_PUSH(&state->binaries, binary_open(object, state->options.kernel, false));
    return *VEC_LAST(&state->binaries);
}

const struct btf *planner_btf(struct plan_state *state, const char *module)
{
    if (!module)
        return kernel_btf();
    struct map_entry *entry = map_entry(&state->module_btf, STRING_KEY(module));
    if (!entry->value)
        entry->value = kernel_module_btf(module);
    return entry->value;
}

/* Takes the object. */
static struct error *add_user_binary(struct plan_state *state, struct object *found,
                                     struct binaries *binaries)
{
    const struct plan_options *options = &state->options;
    SCOPED(object)
    struct object *object =
        options->canonical ? options->canonical(options->context, found) : found;
    struct binary *binary = NULL;
    VEC_EACH(known, &state->binaries)
        if (options->canonical ? (*known)->object == object
                               : file_is_same(file_identity_of((*known)->object->fd),
                                              file_identity_of(object->fd)))
            binary = *known;
    binary = binary ?: planner_binary(state, object);
    if (binary->arch != arch_host())
        return error_new("%s is not a 64-bit program or library for %s", object->path,
                         arch_host()->name);
    VEC_EACH(known, binaries)
        if (*known == binary)
            return NULL;
    VEC_PUSH(binaries, binary);
    return NULL;
}

static struct error *find_user_binaries(struct plan_state *state, const struct probe *probe,
                                        struct binaries *binaries)
{
    SCOPED(error) struct error *missing = NULL;
    VEC_EACH(target, &state->targets) {
        struct object *object = NULL;
        struct error *error = loader_find(target->root, &target->loaded, probe->object, &object);
        if (error) {
            error_free(missing);
            missing = error;
        } else {
            TRY(add_user_binary(state, object, binaries));
        }
    }
    if (binaries->count)
        return NULL;
    if (!missing && *probe->object != '/' && strchr(probe->object, '/')) {
        struct object *object = NULL;
        TRY(object_open(OWN_ROOT, probe->object, &object));
        return add_user_binary(state, object, binaries);
    }
    bool may_come = state->options.open_ended && probe->kind != PLACE_WATCH &&
                    (!strchr(probe->object, '/') || *probe->object == '/');
    if (missing && (!may_come || missing->code != ENOENT))
        return TAKE(missing);
    notice(NOTICE_WARNING, "%s is not there yet; it gets the probe %s when a process maps it",
           probe->object, probe->place);
    return NULL;
}

/* Looks at names alone, so that only the modules that matter have their debug files read. */
static bool module_has(struct object *section, const struct probe *probe)
{
    SCOPED(symbolizer) struct symbolizer *symbolizer = symbolizer_open(section, SYMBOLIZER_SYMBOLS);
    SCOPED(matcher) struct matcher matcher = matcher_of(probe->function);
    VEC_EACH(symbol, symbolizer_symbols(symbolizer)) {
        SCOPED(heap) char *name = matcher_try_symbol(&matcher, symbol->name);
        if (name)
            return true;
    }
    return false;
}

static struct error *find_kernel_binaries(struct plan_state *state, const struct probe *probe,
                                          struct binaries *binaries)
{
    bool only_kernel = probe->object && glob_matches_any("vmlinux kernel", probe->object);
    if (!probe->object || only_kernel)
        VEC_PUSH(binaries, planner_binary(state, kernel_object(state->options.kernel)));
    if (only_kernel || (!probe->object && !probe->function))
        return NULL;
    if (!state->modules_listed)
        kernel_modules(state->options.kernel, &state->modules);
    state->modules_listed = true;
    SCOPED(heap) char *wanted = xstrdup(probe->object ?: "*");
    for (char *dash; (dash = strchr(wanted, '-'));)
        *dash = '_';
    SCOPED(suggestions) struct suggestions near = {.wanted = wanted};
    VEC_EACH(section, &state->modules) {
        SCOPED(heap)
        char *name = xstrndup((*section)->path + 1, strcspn((*section)->path + 1, "]"));
        /* With hidden addresses, one object with no section has all of a module's names. */
        bool is_code = !*(*section)->section || strstr((*section)->section, ".text");
        if (is_code == (probe->kind == PLACE_WATCH) ||
            glob_matches_any(".init* .exit*", (*section)->section))
            continue;
        if (!glob_matches(wanted, name))
            suggestions_offer(&near, name);
        else if (probe->object || module_has(*section, probe))
            VEC_PUSH(binaries, planner_binary(state, *section));
    }
    if (binaries->count)
        return NULL;
    return suggestions_hint(&near, error_new("no module called '%s' is loaded", probe->object));
}

static bool exports(const struct object *object, const char *name)
{
    SCOPED(elf_file) struct elf_file *file = object_open_elf(object);
    struct elf_symbols symbols = file ? elf_symbols_of(file, SHT_DYNSYM) : (struct elf_symbols){0};
    for (size_t i = 0; i < symbols.count; i++) {
        struct elf_symbol symbol = elf_symbol_at(&symbols, i);
        if (symbol.section != SHN_UNDEF && symbol.type != STT_OBJECT && !strcmp(symbol.name, name))
            return true;
    }
    return false;
}

/* The error that names the library with the function, or NULL. */
static struct error *explain_other_library(const struct plan_state *state, struct binary *binary,
                                           const char *function)
{
    SCOPED(objects) struct objects others = {0};
    VEC_PUSH(&others, object_hold(binary->object));
    VEC_EACH(target, &state->targets)
        VEC_EACH(object, &target->loaded)
            VEC_PUSH(&others, object_hold(*object));
    loader_add_needed(binary->object->root, &others);
    VEC_EACH(other, &others) {
        if (file_is_same(file_identity_of((*other)->fd), file_identity_of(binary->object->fd)) ||
            !exports(*other, function))
            continue;
        const char *base = path_base((*other)->path);
        return error_hint(error_new("%s does not define %s; %s does", binary->name, function, base),
                          "try %.*s:%s", (int)((strstr(base, ".so") ?: strchr(base, '\0')) - base),
                          base, function);
    }
    return NULL;
}

static struct error *explain_none(const struct plan_state *state, struct binary *binary,
                                  const struct probe *probe)
{
    if (probe->kind == PLACE_USDT)
        return usdt_explain_none(binary, probe);
    if (probe->kind == PLACE_WATCH) {
        SCOPED(suggestions) struct suggestions near = {.wanted = probe->function};
        VEC_EACH(symbol, symbolizer_symbols(binary->symbolizer))
            if (symbol->kind == SYMBOL_DATA)
                suggestions_offer(&near, symbol->name);
        return suggestions_hint(
            &near, error_new("%s has no global variable '%s'", binary->name, probe->function));
    }
    struct error *error =
        probe->kind == PLACE_USER && probe->function && !probe->file && !probe->version
            ? explain_other_library(state, binary, probe->function)
            : NULL;
    return error ?: points_explain_none(binary, probe);
}

/* A kernel function can be attached by name only if no other has that name. */
static void mark_unique(const struct binaries *binaries, struct points *points)
{
    SCOPED(map) struct map counts = {0};
    bool starts[256] = {0};
    VEC_EACH(point, points) {
        if (point->symbol) {
            map_entry(&counts, STRING_KEY(point->symbol->name));
            starts[(uint8_t)*point->symbol->name] = true;
        }
    }
    VEC_EACH(binary, binaries) {
        VEC_EACH(symbol, symbolizer_symbols((*binary)->symbolizer)) {
            struct map_entry *entry =
                starts[(uint8_t)*symbol->name] ? map_find(&counts, STRING_KEY(symbol->name)) : NULL;
            if (entry)
                entry->number++;
        }
    }
    VEC_EACH(point, points)
        point->unique =
            point->symbol && map_find(&counts, STRING_KEY(point->symbol->name))->number == 1;
}

struct error *planner_find_in(struct binary *binary, const struct probe *probe,
                              struct points *points)
{
    if (probe->kind == PLACE_WATCH)
        return watch_find_points(binary, probe, points);
    if (probe->kind != PLACE_USDT)
        return points_find(binary, probe, points);
    usdt_find_points(binary, probe, points);
    return NULL;
}

struct error *planner_find(struct plan_state *state, const struct probe *probe,
                           struct points *points)
{
    SCOPED(vec) struct binaries binaries = {0};
    SCOPED(error) struct error *failure = NULL;
    bool in_kernel = probe->kind == PLACE_KERNEL || !probe->object;
    TRY(in_kernel ? find_kernel_binaries(state, probe, &binaries)
                  : find_user_binaries(state, probe, &binaries));
    VEC_EACH(binary, &binaries) {
        size_t before = points->count;
        struct error *error = planner_find_in(*binary, probe, points);
        if (!error && points->count == before && !in_kernel && binaries.count > 1)
            error = explain_none(state, *binary, probe);
        if (error && !failure)
            failure = error;
        else
            error_free(error);
    }
    if (!points->count && binaries.count)
        return probe_mark(probe, probe->function_at,
                          TAKE(failure) ?: explain_none(state, binaries.items[0], probe));
    if (failure && !in_kernel)
        notice(NOTICE_WARNING, "%s: %s", probe->place, failure->message);
    if (in_kernel && probe->object)
        VEC_PUSH(&binaries, planner_binary(state, kernel_object(state->options.kernel)));
    if (in_kernel && binaries.count > 1 && binaries.items[0] == *VEC_LAST(&binaries))
        binaries.count--;
    if (in_kernel)
        mark_unique(&binaries, points);
    return NULL;
}
