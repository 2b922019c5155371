#include "output/listing.h"

#include <dwarf.h>
#include <sys/param.h>

#include "base/escape.h"
#include "probe/compile/compiler.h"
#include "probe/compile/tracepoint_fields.h"
#include "probe/locate/dies.h"

struct browser {
    struct plan *plan;
    const struct probe *probe;
    struct strings lines;
};

static void browser_guard(struct browser *browser)
{
    plan_free(browser->plan);
    strings_guard(&browser->lines);
}

/* ---- Places ---- */

static bool has_tuple(struct scope *scope)
{
    VEC_EACH(variable, &scope->variables) {
        struct typed_location location = variable->location;
        if (net_tuple_kind_of(scope, variable->name, &location) != CAST_NONE)
            return true;
    }
    return false;
}

static void add_place(struct browser *browser, const char *place, struct scope *scope,
                      const char *remark)
{
    scope_load_parameters(scope);
    if (browser->plan->state->options.net_filter && !has_tuple(scope))
        return;
    struct text line = {0};
    text_add(&line, place);
    bool described = scope->result || scope->variables.count;
    text_add(&line, described ? "  (" : "");
    VEC_EACH(variable, &scope->variables) {
        text_add(&line, variable > scope->variables.items ? ", " : "");
        type_format(variable->location.type, variable->name, &line);
    }
    text_add(&line, described ? ")" : "");
    if (scope->result && scope->result->kind != TYPE_VOID) {
        text_add(&line, " -> ");
        type_format(scope->result, "", &line);
    }
    text_add(&line, remark);
    VEC_PUSH(&browser->lines, text_take(&line));
}

static void add_point(struct browser *browser, struct point *point)
{
    const struct probe *probe = browser->probe;
    const char *name = point->name ?: probe->place, *quote = strchr(name, ' ') ? "\"" : "";
    const char *object = point->binary->kernel ? point->binary->module : probe->object;
    const char *prefix = probe->kind == PLACE_USDT    ? "usdt:"
                         : probe->kind == PLACE_WATCH ? "watch:"
                         : point->binary->module      ? "k:"
                                                      : "";
    SCOPED(heap)
    char *place =
        xformat("%s%s%s%s%s%s", prefix, object ?: "", object ? ":" : "", quote, name, quote);
    SCOPED(scope) struct scope scope = scope_of_point(browser->plan->state, point);
    scope.has_parameters |= probe->kind == PLACE_WATCH;
    add_place(browser, place, &scope, point->inlined ? "  [inlined]" : "");
}

/* ---- Variables ---- */

static void describe_place(const struct variable *variable, struct text *out)
{
    const struct typed_location *location = &variable->location;
    if (variable->needs_prologue) {
        text_add(out, "after the prologue");
        return;
    }
    for (unsigned i = 0; i < location->piece_count; i++) {
        text_add(out, i ? ", " : "");
        text_add(out, location->pieces[i].in_memory ? "at " : "");
        fragment_describe(&location->pieces[i].code, out);
    }
}

static void add_variables(struct browser *browser, const char *heading, struct scope *scope)
{
    scope->returns = browser->probe->returns;
    scope_load_locals(scope);
    VEC_PUSH(&browser->lines, xstrdup(heading));
    if (scope->returns) {
        struct typed_location result;
        scope_result(scope, &result);
        if (result.type->kind != TYPE_VOID)
            scope_add(scope, "$retval", false)->location = result;
    }
    VEC_EACH(variable, &scope->variables) {
        struct text line = {0};
        text_add(&line, "    ");
        type_format(variable->location.type, variable->name, &line);
        text_add_spaces(&line, 2 + 44 - MIN(line.length, 44));
        describe_place(variable, &line);
        VEC_PUSH(&browser->lines, text_take(&line));
    }
    if (scope->returns)
        VEC_PUSH(&browser->lines, xstrdup("    u64 $duration"));
}

static struct error *add_variables_at(struct browser *browser, struct point *point)
{
    SCOPED(scope) struct scope scope = scope_of_point(browser->plan->state, point);
    SCOPED(site) struct site *site = site_new(browser->plan, 0, SITE_UPROBE, point);
    add_variables(browser, site->description, &scope);
    if (scope.variables.count || scope.result || point_find_function(point))
        return NULL;
    if (!symbolizer_units(point->binary->symbolizer))
        return error_context(symbolizer_explain_no_dwarf(point->binary->symbolizer),
                             "only arg0, arg1 and so on and registers can be had at %s",
                             site->description);
    VEC_PUSH(&browser->lines, xstrdup("    arg0, arg1 and so on, and registers"));
    return NULL;
}

/* ---- Lines ---- */

static struct error *add_lines(struct browser *browser, struct binary *binary,
                               struct points *copies, struct point *function)
{
    struct source_range range;
    SCOPED(vec) struct numbers available = {0};
    SCOPED(strings) struct strings source = {0};
    TRY(lines_range_of(binary, browser->probe, function, &range));
    range.copies = copies;
    if (!browser->probe->last_line)
        range.last = UINT32_MAX;
    const char *file = range.file;
    lines_available(binary, &range, &available, &file);
    if (!available.count)
        return NULL;
    lines_read_source(binary, file, &source);
    unsigned base = function ? (unsigned)die_number(range.function, DW_AT_decl_line, 0) : 0;
    VEC_PUSH(&browser->lines,
             function ? xformat("%s@%s:%u", function->name, file, base) : xstrdup(file));
    size_t next = 0;
    for (uint64_t line = range.first; next < available.count; line++) {
        if (line - 1 >= source.count)
            line = available.items[next];
        struct text text = {0};
        if (available.items[next] == line) {
            text_printf(&text, "%6jd", (intmax_t)(line - base));
            next++;
        }
        if (line - 1 < source.count && *source.items[line - 1]) {
            text_add_spaces(&text, 8 - MIN(text.length, 7));
            for (const char *at = source.items[line - 1]; *at; at++)
                *at == '\t' ? text_add_spaces(&text, 8 - text.length % 8)
                            : text_add_char(&text, *at);
        }
        VEC_PUSH(&browser->lines, text_take(&text));
    }
    return NULL;
}

static struct error *browse_lines(struct browser *browser)
{
    const struct probe *probe = browser->probe;
    if ((probe->kind != PLACE_KERNEL && probe->kind != PLACE_USER) ||
        (!probe->function && !probe->file))
        return error_usage("--lines takes a function, or FILE:FIRST-LAST");
    struct probe whole = *probe;
    whole.has_offset = false;
    whole.source_pattern = NULL;
    whole.has_line = !probe->function;
    whole.last_line = probe->last_line ?: UINT32_MAX;
    SCOPED(points) struct points points = {0};
    TRY(planner_find(browser->plan->state, &whole, &points));
    VEC_EACH(point, &points) {
        if (probe->function && !lines_is_repeat(&points, point))
            TRY(add_lines(browser, point->binary, &points, point));
        else if (!probe->function && (point == points.items || point[-1].binary != point->binary))
            TRY(add_lines(browser, point->binary, NULL, NULL));
    }
    return NULL;
}

static struct error *browse_tracepoints(struct browser *browser, enum browse_mode mode)
{
    SCOPED(strings) struct strings names = {0};
    TRY(tracepoints_find(browser->probe, &names));
    VEC_EACH(name, &names) {
        SCOPED(scope) struct scope scope = scope_of_kernel(browser->plan->state);
        SCOPED(heap) char *place = xformat("t:%s", *name);
        uint64_t id;
        TRY(tracepoint_read(*name, &scope, &id));
        if (mode == BROWSE_VARIABLES)
            add_variables(browser, place, &scope);
        else
            add_place(browser, place, &scope, "");
    }
    return NULL;
}

static struct error *browse_points(struct browser *browser, enum browse_mode mode)
{
    SCOPED(points) struct points points = {0};
    if (browser->probe->kind == PLACE_PROFILE)
        return error_usage("a timer has nothing to list; any profile:hz:N can be probed");
    TRY(planner_find(browser->plan->state, browser->probe, &points));
    VEC_EACH(point, &points) {
        if (mode == BROWSE_VARIABLES)
            TRY(add_variables_at(browser, point));
        else
            add_point(browser, point);
    }
    if (mode == BROWSE_PLACES)
        strings_sort_unique(&browser->lines);
    return NULL;
}

struct error *browse(const char *pattern, enum browse_mode mode, const struct plan_options *options,
                     struct text *out)
{
    SCOPED(browser) struct browser browser = {0};
    struct probe *probe = NULL;
    TRY(planner_start(options, &browser.plan));
    TRY(probe_parse(pattern, options->default_object, &probe));
    VEC_PUSH(&browser.plan->state->probes, probe);
    browser.probe = probe;
    if (mode == BROWSE_LINES)
        TRY(browse_lines(&browser));
    else if (probe->kind == PLACE_TRACEPOINT)
        TRY(browse_tracepoints(&browser, mode));
    else
        TRY(browse_points(&browser, mode));
    if (!browser.lines.count)
        return error_new(mode == BROWSE_LINES ? "no line of %s has code"
                                              : "nothing that matches %s has a socket or packet",
                         probe->place);
    VEC_EACH(line, &browser.lines) {
        escape_string(out, *line);
        text_add_char(out, '\n');
    }
    return NULL;
}
