#include "cli/results.h"

#include <unistd.h>

#include "base/notice.h"
#include "cli/messages.h"
#include "output/live.h"
#include "output/output.h"
#include "output/summary.h"
#include "record/writer.h"

struct error *results_check(const struct options *options, bool counting)
{
    const struct format *format;
    TRY(format_find(options->format, &format));
    if (options->request.interval && !counting)
        return error_usage("-i is for counts only");
    if (options->request.interval && format->one_document)
        return error_usage("-f %s writes one document at the end, so it does not go with -i",
                           format->name);
    if (format->binary && outfile_is_stdout(options->output) && isatty(STDOUT_FILENO))
        return error_usage("-f %s is binary, and standard output is a terminal; add -o FILE",
                           format->name);
    return NULL;
}

bool results_only_count(const struct options *options)
{
    const struct format *format;
    return succeeded(format_find(options->format, &format)) && !format->hit;
}

bool results_fill_stdout(const struct options *options, bool recording)
{
    const struct format *format;
    if (recording)
        return options->output && outfile_is_stdout(options->output);
    return outfile_is_stdout(options->output) && succeeded(format_find(options->format, &format)) &&
           format->one_document;
}

static bool is_capable_terminal(int fd)
{
    const char *kind = getenv("TERM");
    return isatty(fd) && !(kind && !strcmp(kind, "dumb"));
}

struct error *results_open(const struct options *options, bool counting, struct sink **sink)
{
    const struct format *format;
    struct outfile *file;
    TRY(format_find(options->format, &format));
    TRY(outfile_open(options->output, &file));
    bool terminal = is_capable_terminal(file->fd);
    const char *no_colour = getenv("NO_COLOR");
    struct view view = {.no_inline = options->no_inline,
                        .addresses = options->addresses,
                        .colour = terminal && !(no_colour && *no_colour)};
    bool live = terminal && options->request.interval && !strcmp(format->name, "text");
    *sink = live ? output_open_live(file, view) : output_open(format, file, view, counting);
    return NULL;
}

struct error *results_open_recording(const struct options *options, struct sink **sink)
{
    SCOPED(outfile) struct outfile *file = NULL;
    TRY(outfile_open_private(options->output ?: DEFAULT_RECORDING, &file));
    if (isatty(file->fd))
        return error_usage("a recording is binary, and %s is a terminal; name a file with -o, "
                           "or pipe it to 'stacktap report -'",
                           file->name);
    return writer_open(TAKE(file), sink);
}

void results_print_summary(const struct summary *summary)
{
    SCOPED(text) struct text text = {0};
    summary_add_text(&text, summary, "\n");
    if (summary->lost || summary->skipped || summary->missed || summary->probe_count)
        messages_print(text_string(&text));
    else
        notice(NOTICE_INFO, "%s", text_string(&text));
}
