#include "cli/messages.h"

#include <pthread.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/notice.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum notice_level most_detailed = NOTICE_PROGRESS;
static bool progress_showing;

/* Messages quote paths and names from targets, so each line is escaped. */
static void print(const char *prefix, const char *message, bool transient)
{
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
