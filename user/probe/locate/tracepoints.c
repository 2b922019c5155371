#include "probe/locate/tracepoints.h"

#include <errno.h>

#include "base/file.h"
#include "base/glob.h"
#include "base/suggest.h"
#include "kernel/tracefs.h"

#define MAX_TRACEFS_FILE ((size_t)4 << 20)

static struct error *read_tracefs(const char *path, struct text *contents)
{
    int root = tracefs_open();
    if (root >= 0 && file_read(root, path, MAX_TRACEFS_FILE, contents))
        return NULL;
    bool denied = errno == EACCES || errno == EPERM;
    struct error *error = error_errno(errno, "cannot read %s in tracefs", path);
    return denied ? error_hint(error, "tracepoints need root") : error;
}

struct error *tracepoints_find(const struct probe *probe, struct strings *names)
{
    SCOPED(text) struct text events = {0};
    TRY(read_tracefs("available_events", &events));
    SCOPED(heap) char *wanted = xformat("%s:%s", probe->group, probe->function);
    SCOPED(heap) char *list = text_take(&events);
    SCOPED(vec) struct strings all = {0};
    for (char *rest = list, *name; (name = strtok_r(rest, "\n", &rest));) {
        VEC_PUSH(&all, name);
        if (glob_matches(wanted, name))
            VEC_PUSH(names, xstrdup(name));
    }
    strings_sort_unique(names);
    if (names->count)
        return NULL;
    SCOPED(suggestions) struct suggestions near = {.wanted = wanted};
    VEC_EACH(name, &all)
        suggestions_offer(&near, *name);
    struct error *error = suggestions_hint(&near, error_new("there is no tracepoint %s", wanted));
    return probe_mark(probe, probe->function_at,
                      error_hint(error, "stacktap list 't:*' shows all"));
}

struct error *tracepoints_read_format(const char *name, struct text *format)
{
    int group = (int)strcspn(name, ":");
    SCOPED(heap) char *path = xformat("events/%.*s/%s/format", group, name, name + group + 1);
    return read_tracefs(path, format);
}
