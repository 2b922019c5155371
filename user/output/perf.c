/* The text of `perf script`, which flame graph tools and profile viewers import. A counted stack
 * is one sample whose period is the count.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/escape.h"
#include "output/format.h"
#include "output/labels.h"
#include "output/lines.h"
#include "output/values.h"

static void add_line(struct text *out, const struct line *line)
{
    const struct frame *frame = line->frame;
    /* As perf does: importers know a kernel frame by its run-time address. */
    uint64_t address =
        line->kernel && frame->runtime_address ? frame->runtime_address : line->address;
    text_printf(out, "\t%16" PRIx64 " ", address);
    escape_string(out, line->source.function ?: "[unknown]");
    if (line_has_offset(line)) {
        text_add_char(out, '+');
        text_add_address(out, line->symbolized->offset);
    }
    const char *object = "[unknown]";
    if (line->inlined)
        object = "inlined";
    else if (frame->object)
        object = frame->object->kind == OBJECT_KERNEL ? "[kernel.kallsyms]" : frame->object->path;
    /* Importers take the last word in parentheses for the object. */
    text_add(out, " (");
    escape_plain(out, object, strlen(object), " ()");
    text_add(out, ")\n");
}

static void add_stack(struct text *out, const struct view *view, const struct stack *stack,
                      bool kernel)
{
    SCOPED(lines) struct lines lines = {0};
    lines_of_stack(&lines, stack, kernel, view);
    VEC_EACH(line, &lines)
        add_line(out, line);
    if (stack && stack->end != END_COMPLETE)
        text_printf(out, "\t%16x [incomplete:%s] ([unknown])\n", 0, stack_end_name(stack->end));
}

static void add_stacks(const struct view *view, const struct event *event, struct text *out)
{
    add_stack(out, view, event->kernel, true);
    add_stack(out, view, event->user, false);
}

static void add_title(struct text *out, const struct event *event)
{
    /* A leading '#' would make a comment of the line, and a leading space a frame. */
    const char *comm = event_comm(event);
    escape_plain(out, comm, strlen(comm), *comm == '#' || *comm == ' ' ? "# " : "");
    text_printf(out, " %7" PRIu32 "/%-7" PRIu32 " [%03" PRIu32 "] %" PRIu64 ".%06" PRIu64 ": ",
                event->pid, event->tid, event->cpu, event->time / SECOND,
                event->time % SECOND / 1000);
    text_printf(out, "%10" PRIu64 " ", event->count);
    escape_plain(out, event->probe, strlen(event->probe), " ");
    text_add_char(out, ':');
    if (event_has_container(event)) {
        text_add(out, " container=");
        container_add_text(out, &event->container);
    }
    values_add_text(out, event->values);
    text_add_char(out, '\n');
}

static void print_hit(struct printer *printer, const struct event *event)
{
    add_title(printer->out, event);
    print_stacks(printer, event, add_stacks);
    text_add_char(printer->out, '\n');
}

static void print_counts(struct printer *printer, const struct counts *counts)
{
    for (size_t i = 0; i < counts->rows.count && outfile_spill(printer->file); i++) {
        struct event row = *counts->rows.items[i];
        row.time = counts->time;
        add_title(printer->out, &row);
        add_stacks(&printer->view, &row, printer->out);
        text_add_char(printer->out, '\n');
    }
}

const struct format perf_format = {.name = "perf", .hit = print_hit, .counts = print_counts};
