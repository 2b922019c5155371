#include "probe/compile/tracepoint_fields.h"

#include <errno.h>

#include "base/file.h"
#include "base/glob.h"
#include "base/notice.h"
#include "base/suggest.h"
#include "kernel/tracefs.h"
#include "probe/compile/program.h"

#define MAX_TRACEFS_FILE ((size_t)4 << 20)

static struct error *read_tracefs(const char *path, struct text *contents)
{
    int root = tracefs_open();
    if (root >= 0 && file_read(root, path, MAX_TRACEFS_FILE, contents))
        return NULL;
    bool denied = errno == EACCES || errno == EPERM;
    struct error *error = error_errno(errno, "cannot read %s in tracefs", path);
    return denied ? error_hint(error, "tracepoints need root") : error;
}

struct error *tracepoints_find(const struct probe *probe, struct strings *names)
{
    SCOPED(text) struct text events = {0};
    TRY(read_tracefs("available_events", &events));
    SCOPED(heap) char *wanted = xformat("%s:%s", probe->group, probe->function);
    SCOPED(heap) char *list = text_take(&events);
    SCOPED(vec) struct strings all = {0};
    for (char *rest = list, *name; (name = strtok_r(rest, "\n", &rest));) {
        VEC_PUSH(&all, name);
        if (glob_matches(wanted, name))
            VEC_PUSH(names, xstrdup(name));
    }
    strings_sort_unique(names);
    if (names->count)
        return NULL;
    SCOPED(suggestions) struct suggestions near = {.wanted = wanted};
    VEC_EACH(name, &all)
        suggestions_offer(&near, *name);
    struct error *error = suggestions_hint(&near, error_new("there is no tracepoint %s", wanted));
    return probe_mark(probe, probe->function_at,
                      error_hint(error, "stacktap list 't:*' shows all"));
}

/* A type's name, such as "const struct sock" or "unsigned long". NULL if it is not known. */
static struct type *named_type(struct scope *scope, char *words)
{
    uint32_t kind = BTF_KIND_TYPEDEF;
    uint64_t size = 0;
    bool is_signed = true, has_sign = false;
    for (char *rest = words, *word; (word = strtok_r(rest, " *", &rest));) {
        if (glob_matches_any("const volatile __user __attribute__*", word))
            continue;
        if (!strcmp(word, "void"))
            return type_void(scope->types);
        if (glob_matches_any("struct union enum", word)) {
            kind = *word == 's' ? BTF_KIND_STRUCT : *word == 'u' ? BTF_KIND_UNION : BTF_KIND_ENUM;
        } else if (glob_matches_any("signed unsigned", word)) {
            is_signed = *word == 's';
            has_sign = true;
        } else if (glob_matches_any("char short long", word)) {
            size = *word == 'c' ? 1 : *word == 's' ? 2 : 8;
        } else if (strcmp(word, "int") != 0) {
            const struct btf *btf = planner_btf(scope->state, NULL);
            int id = btf ? btf__find_by_name_kind(btf, word, kind) : 0;
            return id > 0 ? type_of_btf(scope->types, btf, (uint32_t)id) : NULL;
        }
    }
    return size == 1 && !has_sign ? type_char(scope->types)
                                  : type_integer(scope->types, size ?: 4, is_signed);
}

struct record_field {
    char *declaration;
    uint64_t offset, size;
    bool is_signed;
};

static struct type *declared_type(struct scope *scope, char *words)
{
    unsigned stars = 0;
    for (const char *at = words; *at; at++)
        stars += *at == '*';
    struct type *type = named_type(scope, words);
    for (; stars; stars--)
        type = type_pointer(type ?: type_void(scope->types));
    return type;
}

/* The data follows the record; the field has its offset in the lower half. */
static void locate_dynamic(struct typed_location *location, struct type *element,
                           const struct record_field *field, bool relative)
{
    struct fragment code = {4,
                            {{OP_FIELD, 0, 4, 0, (int64_t)field->offset},
                             {OP_BITS, 0, 16, 0, 0},
                             {.code = OP_CONTEXT},
                             {.code = OP_ADD}}};
    fragment_offset(&code, relative ? (int64_t)field->offset + 4 : 0);
    location_set(location, type_array(element, 0), &code, true);
}

static void add_field(struct scope *scope, const struct record_field *field, bool is_system_call)
{
    char *words = field->declaration;
    bool is_array = ends_with(words, "]") && strchr(words, '[');
    if (is_array)
        *strchr(words, '[') = '\0';
    char *space = strrchr(words, ' ');
    if (!space || starts_with(space + 1, "common_"))
        return;
    struct typed_location *location =
        &scope_add(scope, space + 1 + strspn(space + 1, "*"), true)->location;
    space[1 + strspn(space + 1, "*")] = '\0';
    bool relative = starts_with(words, "__rel_loc "), dynamic = starts_with(words, "__data_loc ");
    words[strcspn(words, "[")] = '\0';
    struct type *type = declared_type(scope, relative || dynamic ? strchr(words, ' ') : words);
    struct type *byte = type_integer(scope->types, 1, false);
    bool is_word = field->size == 1 || field->size == 2 || field->size == 4 || field->size == 8;
    struct fragment code = fragment_of((struct op){.code = OP_CONTEXT});
    fragment_offset(&code, (int64_t)field->offset);
    if (relative || dynamic) {
        locate_dynamic(location, type && type->size ? type : byte, field, relative);
    } else if (is_array || !is_word) {
        type = type && type->size ? type : byte;
        location_set(location,
                     is_array || type == byte ? type_array(type, field->size / type->size) : type,
                     &code, true);
    } else {
        /* A system call's arguments take a whole word each. */
        if (!type || !type_is_scalar(type) || type->size > field->size ||
            (type->size < field->size && !is_system_call))
            type = type_integer(scope->types, field->size, field->is_signed);
        code =
            fragment_of((struct op){OP_FIELD, 0, (uint16_t)field->size, 0, (int64_t)field->offset});
        location_set(location, type, &code, false);
        location->user = is_system_call;
    }
}

static uint64_t number_after(const char *line, const char *label)
{
    const char *at = strstr(line, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

uint64_t tracepoint_parse(const char *name, const char *format, struct scope *scope)
{
    SCOPED(heap) char *copy = xstrdup(format);
    uint64_t id = 0;
    for (char *rest = copy, *line; (line = strtok_r(rest, "\n", &rest));) {
        if (starts_with(line, "ID:"))
            id = number_after(line, "ID:");
        if (!starts_with(line, "\tfield:"))
            continue;
        struct record_field field = {line + strlen("\tfield:"), number_after(line, "\toffset:"),
                                     number_after(line, "\tsize:"),
                                     number_after(line, "\tsigned:")};
        line[strcspn(line, ";")] = '\0';
        add_field(scope, &field, starts_with(name, "syscalls:"));
    }
    return id;
}

struct error *tracepoint_read(const char *name, struct scope *scope, uint64_t *id)
{
    int group = (int)strcspn(name, ":");
    SCOPED(heap) char *path = xformat("events/%.*s/%s/format", group, name, name + group + 1);
    SCOPED(text) struct text format = {0};
    TRY(read_tracefs(path, &format));
    *id = tracepoint_parse(name, text_string(&format), scope);
    return *id ? NULL : error_new("%s in tracefs has no id", path);
}

static struct error *add_site(struct plan *plan, unsigned index, const char *name)
{
    const struct probe *probe = plan->state->probes.items[index];
    SCOPED(site) struct site *site = site_new(plan, index, SITE_TRACEPOINT, NULL);
    SCOPED(scope) struct scope scope = scope_of_kernel(plan->state);
    free(site->description);
    site->description = xstrdup(name);
    site->entry.flags = SITE_IN_KERNEL;
    site->optional = glob_has_wildcard(probe->place);
    if (site->optional && !probe->name) {
        free(site->label);
        site->label = xformat("%.*s:%s", (int)strcspn(probe->place, ":"), probe->place, name);
    }
    TRY(tracepoint_read(name, &scope, &site->tracepoint_id));
    TRY(program_compile(probe, &scope, site, NULL));
    sites_commit(plan, TAKE(site));
    return NULL;
}

struct error *tracepoints_add_sites(struct plan *plan, unsigned probe)
{
    SCOPED(strings) struct strings names = {0};
    SCOPED(skipped) struct skipped skipped = {0};
    size_t before = plan->sites.count;
    TRY(tracepoints_find(plan->state->probes.items[probe], &names));
    VEC_EACH(name, &names) {
        struct error *error = add_site(plan, probe, *name);
        if (error)
            skipped_note(&skipped, *name, error, error->code == ENOTSOCK);
    }
    return skipped_report(&skipped, plan->state->probes.items[probe], names.count,
                          plan->sites.count > before);
}
