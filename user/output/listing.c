#include "output/listing.h"

#include <sys/param.h>

#include "base/escape.h"
#include "probe/plan/inspect.h"
#include "probe/syntax/parse.h"

#define DECLARATION_WIDTH 44

/* Appends a match as the place that would probe it. */
static void add_place(const struct probe *probe, const struct match *match, struct text *line)
{
    if (probe->kind == PLACE_TRACEPOINT) {
        text_printf(line, "t:%s", match->name);
        return;
    }
    if (probe->kind == PLACE_USDT)
        text_add(line, "usdt:");
    else if (probe->kind == PLACE_WATCH)
        text_add(line, "watch:");
    else if (match->module)
        text_add(line, "k:");
    const char *object = match->in_kernel ? match->module : probe->object;
    if (object)
        text_printf(line, "%s:", object);
    const char *name = match->name ?: probe->place, *quote = strchr(name, ' ') ? "\"" : "";
    text_printf(line, "%s%s%s", quote, name, quote);
}

static void add_signature(const struct probe *probe, const struct match *match,
                          struct strings *lines)
{
    struct text line = {0};
    add_place(probe, match, &line);
    if (match->has_signature) {
        text_add(&line, "  (");
        VEC_EACH(variable, &match->variables)
            text_printf(&line, "%s%s", variable > match->variables.items ? ", " : "",
                        variable->declaration);
        text_add(&line, ")");
    }
    if (match->result)
        text_printf(&line, " -> %s", match->result);
    if (match->inlined)
        text_add(&line, "  [inlined]");
    VEC_PUSH(lines, text_take(&line));
}

static void add_variables(const struct probe *probe, const struct match *match,
                          struct strings *lines)
{
    struct text heading = {0};
    if (match->description)
        text_add(&heading, match->description);
    else
        add_place(probe, match, &heading);
    VEC_PUSH(lines, text_take(&heading));
    VEC_EACH(variable, &match->variables)
        VEC_PUSH(lines, xformat("    %-*s  %s", DECLARATION_WIDTH - 4, variable->declaration,
                                variable->location ?: "after the prologue"));
    if (probe->returns)
        VEC_PUSH(lines, xstrdup("    u64 $duration"));
    if (match->only_registers)
        VEC_PUSH(lines, xstrdup("    arg0, arg1 and so on, and registers"));
}

static struct error *list_matches(const struct probe *probe, const struct plan_options *options,
                                  bool with_locals, struct strings *lines)
{
    SCOPED(matches) struct matches matches = {0};
    TRY(inspect_matches(probe, options, with_locals, &matches));
    VEC_EACH(match, &matches) {
        if (with_locals)
            add_variables(probe, match, lines);
        else if (!options->net_filter || match->has_net_tuple)
            add_signature(probe, match, lines);
    }
    /* Tracepoints come sorted by name. */
    if (!with_locals && probe->kind != PLACE_TRACEPOINT)
        strings_sort_unique(lines);
    return lines->count ? NULL
                        : error_new("nothing that matches %s has a socket or packet", probe->place);
}

static void add_source_line(const char *source, struct text *line)
{
    text_add_spaces(line, 8 - MIN(line->length, 7));
    for (; *source; source++) {
        if (*source == '\t')
            text_add_spaces(line, 8 - line->length % 8);
        else
            text_add_char(line, *source);
    }
}

/* Only the lines that can be probed get a number. */
static void add_lines(const struct line_listing *listing, struct strings *lines)
{
    const struct strings *source = &listing->source;
    if (listing->function)
        VEC_PUSH(lines, xformat("%s@%s:%u", listing->function, listing->file, listing->base));
    else
        VEC_PUSH(lines, xstrdup(listing->file));
    size_t next = 0;
    for (uint64_t number = listing->first; next < listing->lines.count; number++) {
        if (number - 1 >= source->count)
            number = listing->lines.items[next];
        struct text line = {0};
        if (listing->lines.items[next] == number) {
            text_printf(&line, "%6jd", (intmax_t)(number - listing->base));
            next++;
        }
        if (number - 1 < source->count && *source->items[number - 1])
            add_source_line(source->items[number - 1], &line);
        VEC_PUSH(lines, text_take(&line));
    }
}

static struct error *list_lines(const struct probe *probe, const struct plan_options *options,
                                struct strings *lines)
{
    if ((probe->kind != PLACE_KERNEL && probe->kind != PLACE_USER) ||
        (!probe->function && !probe->file))
        return error_usage("--lines takes a function, or FILE:FIRST-LAST");
    SCOPED(line_listings) struct line_listings listings = {0};
    TRY(inspect_lines(probe, options, &listings));
    VEC_EACH(listing, &listings)
        add_lines(listing, lines);
    return lines->count ? NULL : error_new("no line of %s has code", probe->place);
}

struct error *listing_format(const char *pattern, enum listing_mode mode,
                             const struct plan_options *options, struct text *out)
{
    SCOPED(probe) struct probe *probe = NULL;
    SCOPED(strings) struct strings lines = {0};
    TRY(probe_parse(pattern, options->default_object, &probe));
    if (mode == LISTING_LINES)
        TRY(list_lines(probe, options, &lines));
    else
        TRY(list_matches(probe, options, mode == LISTING_VARIABLES, &lines));
    VEC_EACH(line, &lines) {
        escape_string(out, *line);
        text_add_char(out, '\n');
    }
    return NULL;
}
