#include <sys/param.h>

#include "base/clock.h"
#include "output/format.h"

#define KEEP_PRINTED (5 * SECOND)
#define MAX_PRINTED_SIZE (16 << 20)
#define MAX_PRINTED_STACKS 16384

struct output {
    struct sink sink;
    const struct format *format;
    struct printer printer;
    struct tally tally;
    bool counting, in_intervals;
    uint64_t last_expiry;
};

struct printed {
    size_t size;
    char bytes[];
};

struct error *format_find(const char *name, const struct format **format)
{
    static const struct format *const formats[] = {
        &text_format, &json_format, &perf_format, &folded_format, &pprof_format, &flamegraph_format,
    };
    SCOPED(text) struct text names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        *format = formats[i];
        if (!name || !strcmp(name, formats[i]->name))
            return NULL;
        text_add_listed(&names, ", ", formats[i]->name);
    }
    return error_usage("-f: '%s' is not one of %s", name, text_string(&names));
}

void print_stacks(struct printer *printer, const struct event *event, stacks_printer *print)
{
    uint64_t serials[2] = {event->kernel ? event->kernel->serial : 0,
                           event->user ? event->user->serial : 0};
    struct printed *printed = cache_get(&printer->printed_stacks, KEY(serials));
    if (printed) {
        text_append(printer->out, printed->bytes, printed->size);
        return;
    }
    size_t start = printer->out->length;
    print(&printer->view, event, printer->out);
    size_t size = printer->out->length - start;

    printed = xmalloc(sizeof(*printed) + size);
    printed->size = size;
    memcpy(printed->bytes, text_string(printer->out) + start, size);
    cache_put(&printer->printed_stacks, KEY(serials), printed,
              MAX(size, MAX_PRINTED_SIZE / MAX_PRINTED_STACKS));
}

static struct error *add(struct sink *sink, const struct event *event)
{
    struct output *output = (struct output *)sink;
    if (output->counting) {
        tally_add(&output->tally, event);
        return NULL;
    }
    output->format->hit(&output->printer, event);
    return outfile_spill(output->printer.file) ? NULL : outfile_flush(output->printer.file);
}

static struct error *flush(struct sink *sink, const struct summary *so_far)
{
    struct output *output = (struct output *)sink;
    /* In a live run names can change: a JIT reuses an address, or a debug file arrives. */
    if (so_far && clock_now() - output->last_expiry > KEEP_PRINTED) {
        cache_guard(&output->printer.printed_stacks);
        output->last_expiry = clock_now();
    }
    return outfile_flush(output->printer.file);
}

static void print_counts(struct output *output, const struct summary *summary)
{
    struct counts counts = {.total = output->tally.total, .summary = summary};
    if (output->in_intervals)
        counts.time = clock_read(CLOCK_REALTIME);
    tally_rows(&output->tally, &counts.rows);
    output->format->counts(&output->printer, &counts);
    VEC_FREE(&counts.rows);
    tally_guard(&output->tally);
}

static struct error *interval(struct sink *sink)
{
    struct output *output = (struct output *)sink;
    output->in_intervals = true;
    print_counts(output, NULL);
    return outfile_flush(output->printer.file);
}

static struct error *finish(struct sink *sink, const struct summary *summary)
{
    struct output *output = (struct output *)sink;
    if (output->counting && (!output->in_intervals || output->tally.total))
        print_counts(output, summary);
    if (output->format->summary)
        output->format->summary(&output->printer, summary);
    return outfile_flush(output->printer.file);
}

static void destroy(struct sink *sink)
{
    struct output *output = (struct output *)sink;
    tally_guard(&output->tally);
    cache_guard(&output->printer.printed_stacks);
    outfile_close(output->printer.file);
    free(output);
}

struct sink *output_open(const struct format *format, struct outfile *file, struct view view,
                         bool counting)
{
    struct output *output = NEW(struct output);
    output->format = format;
    output->printer =
        (struct printer){.file = file,
                         .out = &file->buffer,
                         .view = view,
                         .printed_stacks = {.limit = MAX_PRINTED_SIZE, .destroy = free}};
    output->counting = counting || !format->hit;
    output->sink = (struct sink){.add = add, .flush = flush, .finish = finish, .destroy = destroy};
    if (output->counting && !format->one_document)
        output->sink.interval = interval;
    return &output->sink;
}
