#include "symbol/perf_map.h"

#include <search.h>
#include <unistd.h>

#include "base/file.h"
#include "base/notice.h"
#include "base/parse.h"

#define MAX_FILE_SIZE ((off_t)256 << 20)
#define CHUNK_SIZE ((size_t)64 << 10) /* and so the longest line */

struct listed_code {
    struct symbol symbol;
    bool lent; /* to a caller, so it must stay when it is replaced */
    char name[];
};

struct perf_map {
    int root, fd;
    const char *path;
    off_t consumed;
    bool in_long_line;
    void *tree; /* of entries that do not overlap */
    VEC(struct listed_code *) retired;
};

struct perf_map *perf_map_open(int root, const char *path)
{
    struct perf_map *map = NEW(struct perf_map);
    *map = (struct perf_map){.root = root, .fd = -1, .path = path};
    return map;
}

void perf_map_close(struct perf_map *map)
{
    if (!map)
        return;
    tdestroy(map->tree, free);
    VEC_EACH(entry, &map->retired)
        free(*entry);
    VEC_FREE(&map->retired);
    fd_guard(&map->fd);
    free(map);
}

/* Extents that overlap are equal. */
static int compare_extents(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    if (a->address < b->address)
        return b->address - a->address < a->size ? 0 : -1;
    return a->address - b->address < b->size ? 0 : 1;
}

static void insert(struct perf_map *map, struct listed_code *entry)
{
    struct listed_code **node;
    while ((node = tsearch(entry, &map->tree, compare_extents)) && *node != entry) {
        struct listed_code *old = *node;
        tdelete(old, &map->tree, compare_extents);
        if (old->lent)
            VEC_PUSH(&map->retired, old);
        else
            free(old);
    }
    if (!node)
        free(entry);
}

static bool take_number(char **line, uint64_t *number)
{
    const char *word = strtok_r(*line, " \t", line);
    return word && parse_hex(word, number);
}

static void read_line(struct perf_map *map, char *line)
{
    uint64_t address, size;
    if (!take_number(&line, &address) || !take_number(&line, &size) || !size)
        return;
    line += strspn(line, " \t");
    size_t length = strcspn(line, "\r");
    if (!length)
        return;
    struct listed_code *entry = xcalloc(1, sizeof(*entry) + length + 1);
    memcpy(entry->name, line, length);
    entry->symbol = (struct symbol){.address = address, .size = size, .name = entry->name};
    insert(map, entry);
}

/* A line without its end is still being written, and is left for later. */
static bool read_chunk(struct perf_map *map)
{
    char chunk[CHUNK_SIZE], *line = chunk;
    ssize_t size = pread(map->fd, chunk, sizeof(chunk), map->consumed);
    if (size <= 0)
        return false;
    for (char *end; (end = memchr(line, '\n', (size_t)(chunk + size - line))); line = end + 1) {
        *end = '\0';
        if (!map->in_long_line)
            read_line(map, line);
        map->in_long_line = false;
    }
    if (line == chunk && size == sizeof(chunk)) {
        map->in_long_line = true;
        line += size;
    }
    map->consumed += line - chunk;
    return size == sizeof(chunk);
}

const struct symbol *perf_map_at(struct perf_map *map, uint64_t address)
{
    if (map->fd < 0 && (map->fd = file_open(map->root, map->path)) < 0)
        return NULL;
    while (map->consumed < MAX_FILE_SIZE && read_chunk(map))
        continue;
    if (map->consumed >= MAX_FILE_SIZE) {
        /* What follows may replace any line, so no name can be trusted. */
        notice_once(NOTICE_WARNING, "%s is too large; its code gets no names", map->path);
        return NULL;
    }
    struct listed_code **node =
        tfind(&(struct symbol){.address = address, .size = 1}, &map->tree, compare_extents);
    if (!node)
        return NULL;
    (*node)->lent = true;
    return &(*node)->symbol;
}
