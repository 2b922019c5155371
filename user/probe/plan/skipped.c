#include "probe/plan/skipped.h"

#include "base/notice.h"

#define MAX_SKIPPED_SHOWN 8

void skipped_guard(struct skipped *skipped)
{
    error_free(skipped->first);
    text_guard(&skipped->names);
}

void skipped_note(struct skipped *skipped, const char *name, struct error *error, bool quietly)
{
    int length = (int)strcspn(error->message, "\n");
    if (!quietly && skipped->count++ < MAX_SKIPPED_SHOWN)
        text_printf(&skipped->names, "\n%s: %.*s", name, length, error->message);
    else if (!quietly)
        notice(NOTICE_DETAIL, "skipped %s: %.*s", name, length, error->message);
    if (skipped->first)
        error_free(error);
    else
        skipped->first = error;
}

struct error *skipped_report(struct skipped *skipped, const struct probe *probe, size_t total,
                             bool some_remain)
{
    if (!some_remain)
        return TAKE(skipped->first);
    if (skipped->count)
        notice(NOTICE_WARNING, "%s: skipped %zu of %zu matches%s:%s", probe->place, skipped->count,
               total, skipped->count > MAX_SKIPPED_SHOWN ? " (-v lists all)" : "",
               text_string(&skipped->names));
    return NULL;
}
