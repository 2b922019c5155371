/* The output formats, each as a sink. */
#pragma once

#include "event/event.h"
#include "event/outfile.h"

struct view {
    bool no_inline, addresses, colour;
};

struct printer;
struct counts;

struct format {
    const char *name;
    bool binary;
    bool one_document; /* so it cannot print intervals */
    /* NULL if the format can only show counts. */
    void (*hit)(struct printer *printer, const struct event *event);
    void (*counts)(struct printer *printer, const struct counts *counts);
    /* May be NULL. */
    void (*summary)(struct printer *printer, const struct summary *summary);
};

/* NULL means text. */
MUST_CHECK struct error *format_find(const char *name, const struct format **format);

/* Takes the file. Adds up equal stacks if `counting`, or if the format needs that. */
RETURNS_NONNULL struct sink *output_open(const struct format *format, struct outfile *file,
                                         struct view view, bool counting);
/* Takes the file, a terminal. Redraws the top stacks at each interval, and ends as text counts. */
RETURNS_NONNULL struct sink *output_open_live(struct outfile *file, struct view view);

/* One address on its own, as `symbolize` shows it. `asked` is the address as the user gave it. */
void text_add_lookup(struct text *out, const struct view *view, uint64_t asked,
                     const struct frame *frame);
void json_add_lookup(struct text *out, const struct view *view, uint64_t asked,
                     const struct frame *frame);

/* The counts in words, and a sentence for each throttled probe, each after `separator`. */
void summary_add_text(struct text *out, const struct summary *summary, const char *separator);
