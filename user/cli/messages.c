#include "cli/messages.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/worker.h"

#define MAX_QUEUED 10000

static struct worker *writer; /* NULL unless messages are being queued */
static atomic_size_t dropped;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum notice_level most_detailed = NOTICE_PROGRESS;
static bool progress_showing;

/* Messages quote paths and names from targets, so each line is escaped. */
static void write_out(const char *prefix, const char *message, bool transient)
{
    ASSERT_MAY_WAIT();
    SCOPED(text) struct text text = {0};
    pthread_mutex_lock(&lock);
    text_printf(&text, "%sstacktap: %s", progress_showing ? "\r\033[K" : "", prefix);
    for (const char *line = message; *line;) {
        size_t length = strcspn(line, "\n");
        escape_plain(&text, line, length, "");
        line += length + (line[length] == '\n');
        if (*line)
            text_add(&text, "\n  ");
    }
    progress_showing = transient && isatty(STDERR_FILENO);
    if (!progress_showing)
        text_add_char(&text, '\n');
    file_write_all(STDERR_FILENO, text.data, text.length);
    pthread_mutex_unlock(&lock);
}

struct queued {
    const char *prefix;
    char *message;
    bool transient;
};

static void write_queued(void *context, void *data)
{
    (void)context;
    const struct queued *queued = data;
    write_out(queued->prefix, queued->message, queued->transient);
    free(queued->message);
    size_t count = worker_backlog(writer) == 1 ? atomic_exchange(&dropped, 0) : 0;
    if (count) {
        SCOPED(heap)
        char *line =
            xformat("%zu messages were dropped, because standard error was not being read", count);
        write_out("warning: ", line, false);
    }
}

static void print(const char *prefix, const char *message, bool transient)
{
    if (!writer || thread_role() == THREAD_MAIN) {
        if (writer)
            worker_wait(writer, ALL_JOBS, NO_DEADLINE);
        write_out(prefix, message, transient);
    } else if (worker_backlog(writer) < MAX_QUEUED) {
        struct queued queued = {prefix, xstrdup(message), transient};
        worker_submit(writer, write_queued, NULL, &queued, sizeof(queued));
    } else {
        dropped++;
    }
}

struct error *messages_start_queue(void)
{
    return worker_start(THREAD_MESSAGES, NULL, &writer);
}

void messages_end_queue(void)
{
    if (writer)
        worker_wait(writer, ALL_JOBS, NO_DEADLINE);
    worker_free(writer);
    writer = NULL;
}

static void print_notice(enum notice_level level, const char *message)
{
    if (level <= most_detailed)
        print(level == NOTICE_WARNING ? "warning: " : "", message, level == NOTICE_PROGRESS);
}

void messages_start(bool quiet, bool verbose)
{
    if (quiet)
        most_detailed = NOTICE_WARNING;
    else if (verbose)
        most_detailed = NOTICE_DETAIL;
    notice_set_sink(print_notice);
}

void messages_print(const char *message)
{
    print("", message, false);
}

void messages_print_error(const struct error *error)
{
    print("", error->message, false);
}
