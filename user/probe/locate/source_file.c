#include "probe/locate/source_file.h"

#include "base/file.h"
#include "base/text.h"
#include "object/debug_search.h"

#define MAX_SOURCE_SIZE ((size_t)32 << 20)

static bool read_under(int root, const char *folder, const char *file, struct text *contents)
{
    for (const char *tail = file; tail; tail = strchr(tail + 1, '/')) {
        SCOPED(heap) char *path = xformat("%s/%s", folder, tail);
        if (file_read(root, path, MAX_SOURCE_SIZE, contents))
            return true;
    }
    return false;
}

void source_file_read(const struct binary *binary, const char *file, struct strings *lines)
{
    SCOPED(text) struct text contents = {0};
    bool found = file_read(binary->object->root, file, MAX_SOURCE_SIZE, &contents);
    VEC_EACH(folder, &debug_options.directories)
        found = found || read_under(OWN_ROOT, *folder, file, &contents);
    if (!found && !read_under(OWN_ROOT, ".", file, &contents))
        return;
    for (const char *at = text_string(&contents); *at;) {
        size_t length = strcspn(at, "\n");
        VEC_PUSH(lines, xstrndup(at, length - (length && at[length - 1] == '\r')));
        at += length + (at[length] == '\n');
    }
}
