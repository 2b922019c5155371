/* One HTML file: flamegraph.html, then the counts as JSON, then flamegraph.js, which draws them. */
#include "base/escape.h"
#include "output/format.h"
#include "output/path.h"
#include "output/summary.h"

#define EMBED(name, path)                                                                 \
    __asm__(".pushsection .rodata\n.balign 8\n" #name ": .incbin \"" path "\"\n.byte 0\n" \
            ".popsection");                                                               \
    extern const char name[] __attribute__((visibility("hidden")))

EMBED(flamegraph_page, "user/output/flamegraph.html");
EMBED(flamegraph_script, "user/output/flamegraph.js");

struct graph {
    struct text *out;
    struct map step_numbers; /* by their JSON */
    struct text steps, step;
};

/* Strings are shown as a terminal would get them, with control characters escaped. */
static void add_field(struct text *out, const char *string)
{
    SCOPED(text) struct text plain = {0};
    escape_string(&plain, string ?: "");
    escape_json(out, text_string(&plain), plain.length);
    text_add_char(out, ',');
}

static const char *kind_name(enum step_kind kind, const struct line *line)
{
    if (kind != STEP_FRAME)
        return kind == STEP_LABEL ? "label" : "incomplete";
    if (line->kernel)
        return line->inlined ? "kernel inlined" : "kernel";
    return line->inlined ? "user inlined" : "user";
}

static void add_step(void *context, enum step_kind kind, const char *name, const struct line *line)
{
    struct graph *graph = context;
    struct text *step = &graph->step;
    step->length = 0;
    text_add_char(step, '[');
    add_field(step, name);
    add_field(step, kind_name(kind, line));
    add_field(step, line && line->frame->object ? line->frame->object->path : NULL);
    add_field(step, line ? line->source.file : NULL);
    text_add_decimal(step, line ? line->source.line : 0);
    text_add(step, line && line->frame->guessed ? ",true]" : ",false]");

    struct map_entry *entry = map_entry(&graph->step_numbers, step->data, step->length);
    if (!entry->number) {
        entry->number = graph->step_numbers.count;
        text_add_listed(&graph->steps, ",\n", text_string(step));
    }
    text_add_char(graph->out, ',');
    text_add_decimal(graph->out, entry->number - 1);
}

static void add_probes(struct text *out, const struct counts *counts)
{
    SCOPED(map) struct map seen = {0};
    VEC_EACH(row, &counts->rows)
        if (map_add(&seen, STRING_KEY((*row)->probe)))
            add_field(out, (*row)->probe);
    out->length -= seen.count != 0; /* the last comma */
}

static void print_counts(struct printer *printer, const struct counts *counts)
{
    struct text *out = printer->out;
    SCOPED(text) struct text summary = {0};
    summary_add_text(&summary, counts->summary, "; ");
    text_add(out, flamegraph_page);
    text_add(out, "<script id=\"data\" type=\"application/json\">\n{\"summary\":");
    add_field(out, text_string(&summary));
    text_add(out, "\"probes\":[");
    add_probes(out, counts);

    text_add(out, "],\"paths\":[");
    struct graph graph = {.out = out};
    struct path_walker walker = {&printer->view, counts_mix_probes(counts), "", add_step, &graph};
    for (size_t i = 0; i < counts->rows.count && outfile_spill(printer->file); i++) {
        text_add(out, i ? ",\n[" : "\n[");
        text_add_decimal(out, counts->rows.items[i]->count);
        path_walk(&walker, counts->rows.items[i]);
        text_add_char(out, ']');
    }
    text_add(out, "],\"steps\":[\n");
    text_add(out, text_string(&graph.steps));
    text_add(out, "]}\n</script>\n<script>\n");
    text_add(out, flamegraph_script);
    text_add(out, "</script>\n");
    map_guard(&graph.step_numbers);
    text_guard(&graph.steps);
    text_guard(&graph.step);
}

const struct format flamegraph_format = {
    .name = "flamegraph", .one_document = true, .counts = print_counts};
