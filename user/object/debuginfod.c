#include "object/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "base/notice.h"
#include "base/parse.h"
#include "base/thread.h"

#define DEFAULT_TIMEOUT_SECONDS 10
#define POLL_PERIOD (20 * MILLISECOND)
#define REPORT_PERIOD (500 * MILLISECOND)

static struct {
    __typeof__(debuginfod_begin) *begin;
    __typeof__(debuginfod_end) *end;
    __typeof__(debuginfod_find_debuginfo) *find;
    __typeof__(debuginfod_set_progressfn) *set_progress;
    __typeof__(debuginfod_set_user_data) *set_data;
    __typeof__(debuginfod_get_user_data) *get_data;
    __typeof__(debuginfod_get_url) *get_url;
} library;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool fetching, cancelled;

/* Under `lock`. No download starts before `until`. */
static struct {
    uint64_t until;
    const char *reason;
} backoff;

/* libdebuginfod checks for cancellation only about once a second, so each download runs on a thread
 * of its own, which the caller can abandon. Whichever of the two ends last frees this. */
struct download {
    struct build_id id;
    atomic_long bytes, total;
    atomic_bool abandoned;
    atomic_int holders;
    int result;
    char *path;
};

bool debuginfod_is_configured(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " ")];
}

static bool load_library(void)
{
    if (library.begin)
        return library.get_url;
    void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (handle) {
        library.begin = dlsym(handle, "debuginfod_begin");
        library.end = dlsym(handle, "debuginfod_end");
        library.find = dlsym(handle, "debuginfod_find_debuginfo");
        library.set_progress = dlsym(handle, "debuginfod_set_progressfn");
        library.set_data = dlsym(handle, "debuginfod_set_user_data");
        library.get_data = dlsym(handle, "debuginfod_get_user_data");
        library.get_url = dlsym(handle, "debuginfod_get_url");
    }
    return library.begin && library.get_url;
}

static void release(struct download *download)
{
    if (--download->holders)
        return;
    free(download->path);
    free(download);
}

static int on_progress(debuginfod_client *client, long bytes, long total)
{
    struct download *download = library.get_data(client);
    /* With no URL, the numbers count loop turns or files cleaned from the cache. */
    if (library.get_url(client)) {
        download->bytes = bytes;
        download->total = total;
    }
    return download->abandoned;
}

static void *run_download(void *argument)
{
    struct download *download = argument;
    debuginfod_client *client = library.begin();
    download->result = -ENOMEM;
    if (client) {
        library.set_data(client, download);
        library.set_progress(client, on_progress);
        download->result =
            library.find(client, (const unsigned char *)download->id.hex, 0, &download->path);
        fd_guard(&download->result);
        library.end(client);
    }
    release(download);
    return NULL;
}

static void report(const struct download *download, const char *name, uint64_t elapsed)
{
    SCOPED(text) struct text text = {0};
    if (download->bytes > 0) {
        text_add_size(&text, (uint64_t)download->bytes);
        if (download->total > 0) {
            text_add(&text, " of ");
            text_add_size(&text, (uint64_t)download->total);
        }
        text_add(&text, ", ");
        text_add_size(&text, (uint64_t)((double)download->bytes * SECOND / (double)elapsed));
        text_add(&text, "/s");
    } else {
        text_printf(&text, "waiting for the server, %" PRIu64 " s", elapsed / SECOND);
    }
    notice(NOTICE_PROGRESS, "fetching the debug file of %s: %s (Ctrl-C skips)", name,
           text_string(&text));
}

/* A file whose age says when these servers were last silent. */
static char *silence_marker(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS") ?: "", *cache = getenv("XDG_CACHE_HOME"),
               *home = getenv("HOME");
    SCOPED(heap)
    char *directory =
        cache && *cache ? xstrdup(cache) : xformat("%s/.cache", home ?: "/nonexistent");
    mkdir(directory, 0700);
    return xformat("%s/stacktap-silent-%016" PRIx64, directory,
                   (uint64_t)XXH3_64bits(urls, strlen(urls)));
}

enum outcome {
    FINISHED,
    CANCELLED,
    INTERRUPTED,
    SILENT
};

static enum outcome wait_for(pthread_t thread, struct download *download, const char *name)
{
    uint64_t timeout;
    if (!parse_number(getenv("DEBUGINFOD_TIMEOUT") ?: "", &timeout) || timeout > INT32_MAX)
        timeout = DEFAULT_TIMEOUT_SECONDS;
    unsigned interrupts = interrupt_count();
    uint64_t start = clock_now(), moved = start, next_report = start + REPORT_PERIOD / 2;
    for (long bytes = 0;;) {
        struct timespec until = clock_timespec(clock_read(CLOCK_REALTIME) + POLL_PERIOD);
        if (!pthread_timedjoin_np(thread, NULL, &until))
            return FINISHED;
        uint64_t now = clock_now();
        if (download->bytes != bytes) {
            bytes = download->bytes;
            moved = now;
        }
        bool interrupted = interrupt_count() != interrupts;
        if (cancelled || interrupted || (timeout && now - moved > timeout * SECOND)) {
            download->abandoned = true;
            pthread_detach(thread);
            if (cancelled)
                return CANCELLED;
            return interrupted ? INTERRUPTED : SILENT;
        }
        if (now >= next_report) {
            report(download, name, now - start);
            next_report = now + REPORT_PERIOD;
        }
    }
}

/* What an earlier run downloaded serves even when the servers are out of reach. */
static bool find_in_cache(const struct build_id *id, const char *marker, char **path)
{
    SCOPED(heap) char *caches = path_directory(marker);
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH");
    SCOPED(heap)
    char *cached = chosen ? xformat("%s/%s/debuginfo", chosen, id->hex)
                          : xformat("%s/debuginfod_client/%s/debuginfo", caches, id->hex);
    struct stat status;
    if (stat(cached, &status) || !status.st_size)
        return false;
    *path = TAKE(cached);
    return true;
}

static struct error *failure_with(int code, const char *reason)
{
    struct error *error = error_new("%s", reason);
    error->code = code;
    return error;
}

static struct error *back_off(const char *reason)
{
    backoff.reason = reason;
    backoff.until = clock_now() + DEBUGINFOD_BACKOFF_SECONDS * SECOND;
    notice_once(NOTICE_WARNING, "debuginfod: %s; going on without downloads for %d minutes", reason,
                DEBUGINFOD_BACKOFF_SECONDS / 60);
    return failure_with(EAGAIN, reason);
}

/* `result` is libdebuginfod's: a descriptor or a negated errno value. */
static struct error *explain_result(int result, const char *marker)
{
    if (result >= 0)
        return NULL;
    if (result == -ETIME) {
        unlink(marker);
        SCOPED(fd) int fd = open(marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return back_off("the server did not answer in time (DEBUGINFOD_TIMEOUT sets the seconds)");
    }
    if (result == -ECONNREFUSED || result == -EHOSTUNREACH)
        return back_off("cannot reach the server in DEBUGINFOD_URLS");
    if (result == -ENOENT)
        return failure_with(ENOENT, "the server does not have it");
    struct error *error = error_errno(-result, "the download failed");
    /* DEBUGINFOD_MAXSIZE refuses the same file every time. */
    if (result != -EFBIG)
        error->code = EAGAIN;
    return error;
}

static struct error *fetch(const struct build_id *id, const char *name, const char *marker,
                           char **path)
{
    struct stat status;
    if (cancelled)
        return failure_with(ECANCELED, "cancelled");
    if (clock_now() < backoff.until)
        return failure_with(EAGAIN, backoff.reason);
    if (!stat(marker, &status) && time(NULL) - status.st_mtime < DEBUGINFOD_BACKOFF_SECONDS) {
        notice_once(NOTICE_INFO, "to ask debuginfod again now, remove %s", marker);
        return back_off("the server was silent a few minutes ago");
    }
    if (!load_library())
        return back_off("libdebuginfod.so.1 is not installed");

    struct download *download = NEW(struct download);
    *download = (struct download){.id = *id, .holders = 2};
    pthread_t thread;
    struct error *failure = thread_start(&thread, THREAD_HELPER, run_download, download);
    if (failure) {
        free(download);
        return failure;
    }
    enum outcome outcome = wait_for(thread, download, name);
    int result = outcome == FINISHED ? download->result : -ETIME;
    if (result >= 0) {
        *path = TAKE(download->path);
        if (!stat(*path, &status)) {
            SCOPED(text) struct text size = {0};
            text_add_size(&size, (uint64_t)status.st_size);
            notice(NOTICE_INFO, "fetched the debug file of %s: %s", name, text_string(&size));
        }
    }
    release(download);
    if (outcome == CANCELLED)
        return failure_with(ECANCELED, "cancelled");
    if (outcome == INTERRUPTED)
        return back_off("interrupted");
    return explain_result(result, marker);
}

struct error *debuginfod_fetch(const struct build_id *id, const char *name, char **path)
{
    ASSERT_MAY_WAIT();
    SCOPED(heap) char *marker = silence_marker();
    if (find_in_cache(id, marker, path))
        return NULL;
    pthread_mutex_lock(&lock);
    fetching = true;
    struct error *error = fetch(id, name, marker, path);
    fetching = false;
    pthread_mutex_unlock(&lock);
    return error;
}

bool debuginfod_is_fetching(void)
{
    return fetching;
}

void debuginfod_cancel(void)
{
    cancelled = true;
}
