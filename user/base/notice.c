#include "base/notice.h"

#include <pthread.h>

#include "base/map.h"
#include "base/text.h"

/* Past this many distinct messages, further ones are noise. */
#define MAX_REMEMBERED 1000

static notice_sink *current_sink;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map sent;

void notice_set_sink(notice_sink *sink)
{
    current_sink = sink;
}

void notice(enum notice_level level, const char *format, ...)
{
    SCOPED(text) struct text text = {0};
    TEXT_ADD_VARIADIC(&text, format);
    if (current_sink)
        current_sink(level, text_string(&text));
}

void notice_once(enum notice_level level, const char *format, ...)
{
    SCOPED(text) struct text text = {0};
    TEXT_ADD_VARIADIC(&text, format);
    pthread_mutex_lock(&lock);
    bool fresh = sent.count < MAX_REMEMBERED && map_add(&sent, text.data, text.length);
    pthread_mutex_unlock(&lock);
    if (fresh)
        notice(level, "%s", text_string(&text));
}
