/* Folded stacks: "comm;outer;inner COUNT". Stacks that have the same names share a line. */
#include "output/format.h"
#include "output/path.h"

static void add_step(void *context, enum step_kind kind, const char *name, const struct line *line)
{
    struct text *path = context;
    text_add_listed(path, ";", name);
    if (kind == STEP_FRAME && line->kernel)
        text_add(path, "_[k]");
}

static int compare_lines(const void *left, const void *right)
{
    const struct map_entry *a = left, *b = right;
    return COMPARE(b->number, a->number) ?: strcmp(map_key(a), map_key(b));
}

static void print_counts(struct printer *printer, const struct counts *counts)
{
    SCOPED(text) struct text path = {0};
    SCOPED(map) struct map sums = {0};
    struct path_walker walker = {&printer->view, counts_mix_probes(counts), ";", add_step, &path};
    VEC_EACH(row, &counts->rows) {
        path.length = 0;
        path_walk(&walker, *row);
        const char *key = text_string(&path);
        map_entry(&sums, key, path.length + 1)->number += (*row)->count;
    }

    SCOPED(vec) VEC(struct map_entry) lines = {0};
    MAP_EACH(entry, &sums)
        VEC_PUSH(&lines, *entry);
    VEC_SORT(&lines, compare_lines);
    for (size_t i = 0; i < lines.count && outfile_spill(printer->file); i++) {
        text_add(printer->out, map_key(&lines.items[i]));
        text_add_char(printer->out, ' ');
        text_add_decimal(printer->out, lines.items[i].number);
        text_add_char(printer->out, '\n');
    }
}

const struct format folded_format = {.name = "folded", .counts = print_counts};
