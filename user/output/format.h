/* What a format implements, and the helpers that formats share. */
#pragma once

#include "event/outfile.h"
#include "event/tally.h"
#include "output/output.h"
#include "symbol/symbolizer.h"

struct printer {
    struct outfile *file;
    struct text *out; /* the file's buffer */
    struct view view;
    struct cache printed_stacks; /* see print_stacks */
    uint64_t clock_second;       /* see text_clock */
    char clock[16];
};

struct counts {
    struct rows rows;
    uint64_t total;
    uint64_t time;                 /* the end of an interval, in Unix time; else 0 */
    const struct summary *summary; /* NULL for an interval */
};

typedef void stacks_printer(const struct view *view, const struct event *event, struct text *out);

/* Prints both stacks of an event with `print`, or from a bounded cache of what it gave before. */
void print_stacks(struct printer *printer, const struct event *event, stacks_printer *print);

/* ---- lines.c ---- */

/* One function of a stack: a frame gives a line for each function inlined there, then its own. */
struct line {
    const struct frame *frame;
    const struct naming *naming; /* NULL if the frame has no object */
    struct source_frame source;
    uint64_t address; /* link-time */
    bool inlined;
    bool kernel;
};

/* Each line holds its naming, so its strings last until lines_guard however many more addresses are
 * named. The frames are borrowed. */
struct lines {
    VEC_FIELDS(struct line);
};

void lines_guard(struct lines *lines);

/* Appends, innermost first. The stack may be NULL. */
void lines_of_stack(struct lines *lines, const struct stack *stack, bool kernel,
                    const struct view *view);
void lines_of_frame(struct lines *lines, const struct frame *frame, bool kernel,
                    const struct view *view);
/* The function, or else "object+0x1234". Escapes the characters in `also` too. */
void line_add_name(struct text *out, const struct line *line, const char *also);

/* "name+0x38", unescaped; nothing if the line is in no symbol. */
void line_add_symbol(struct text *out, const struct line *line);

static inline bool line_has_offset(const struct line *line)
{
    return !line->inlined && line->source.function && line->naming->has_offset;
}

/* ---- path.c: an event as the path from the root of a flame graph ---- */

enum step_kind {
    STEP_LABEL, /* a container, a comm, a probe or values */
    STEP_INCOMPLETE,
    STEP_FRAME,
};

typedef void step_visitor(void *context, enum step_kind kind, const char *name,
                          const struct line *line);

struct path_walker {
    const struct view *view;
    bool with_probe;  /* see counts_mix_probes */
    const char *also; /* more characters to escape in names */
    step_visitor *visit;
    void *context;
};

/* Visits the outermost step first. `line` is NULL except for STEP_FRAME. */
void path_walk(const struct path_walker *walker, const struct event *event);
bool counts_mix_probes(const struct counts *counts);

/* ---- labels.c ---- */

/* "key=value key=value", each with a space before it. */
void values_add_text(struct text *out, struct span values);
struct value;
void value_add_text(struct text *out, const struct value *value);
/* The name, or else the short id. Nothing outside a container. */
void container_add_text(struct text *out, const struct container_label *container);
/* "0x1f" */
void text_add_address(struct text *out, uint64_t address);

static inline bool event_has_container(const struct event *event)
{
    return event->container.id || event->container.name;
}

static inline const char *event_comm(const struct event *event)
{
    return *event->comm ? event->comm : "[interrupt]";
}

/* ---- text.c, for the live view ---- */

/* "12:04:31", in local time. */
const char *text_clock(struct printer *printer, uint64_t time);
/* The comm, container, probe and values of a row, and a newline. */
void text_add_row_title(struct text *out, const struct view *view, const struct event *row);
stacks_printer text_add_stacks;

extern const struct format text_format, json_format, perf_format, folded_format, pprof_format,
    flamegraph_format;
