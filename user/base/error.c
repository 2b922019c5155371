#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static struct error *error_from(struct text *text, int code, bool usage)
{
    struct error *error = NEW(struct error);
    *error = (struct error){.message = text_take(text), .code = code, .usage = usage};
    return error;
}

struct error *error_new(const char *format, ...)
{
    struct text text = {0};
    TEXT_ADD_VARIADIC(&text, format);
    return error_from(&text, 0, false);
}

struct error *error_usage(const char *format, ...)
{
    struct text text = {0};
    TEXT_ADD_VARIADIC(&text, format);
    return error_from(&text, 0, true);
}

struct error *error_errno(int code, const char *format, ...)
{
    struct text text = {0};
    TEXT_ADD_VARIADIC(&text, format);
    text_printf(&text, ": %s", strerror(code));
    return error_from(&text, code, false);
}

struct error *error_hint(struct error *error, const char *format, ...)
{
    struct text text = {0};
    text_printf(&text, "%s\n", error->message);
    TEXT_ADD_VARIADIC(&text, format);
    free(error->message);
    error->message = text_take(&text);
    return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    struct text text = {0};
    TEXT_ADD_VARIADIC(&text, format);
    text_printf(&text, ": %s", error->message);
    free(error->message);
    error->message = text_take(&text);
    return error;
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

bool succeeded(struct error *error)
{
    bool fine = !error;
    error_free(error);
    return fine;
}
