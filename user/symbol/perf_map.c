#include "symbol/perf_map.h"

#include <errno.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/parse.h"

#define MAX_UNREAD_SIZE ((off_t)256 << 20) /* that one lookup reads */
#define CHUNK_SIZE ((size_t)64 << 10)      /* and so the longest line */
#define ENTRY_OVERHEAD 160                 /* of an entry's nodes in the tree and the cache */

struct perf_map_entry {
    struct symbol symbol;
    struct perf_map *map;
    char name[];
};

struct perf_map {
    int root, fd;
    const char *path;
    off_t consumed;
    bool skipping_line;
    struct cache entries; /* by start address; owns them */
    void *tree;           /* the same entries, by extent; none overlap */
};

/* Extents that overlap are equal. */
static int compare_extents(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    if (a->address < b->address)
        return b->address - a->address < a->size ? 0 : -1;
    return a->address - b->address < b->size ? 0 : 1;
}

static void entry_free(void *value)
{
    struct perf_map_entry *entry = value;
    tdelete(entry, &entry->map->tree, compare_extents);
    free(entry);
}

struct perf_map *perf_map_open(int root, const char *path)
{
    struct perf_map *map = NEW(struct perf_map);
    *map = (struct perf_map){.root = root,
                             .fd = -1,
                             .path = path,
                             .entries = {.limit = PERF_MAP_MEMORY, .destroy = entry_free}};
    return map;
}

void perf_map_close(struct perf_map *map)
{
    if (!map)
        return;
    /* Taking the tree apart whole is quicker than entry by entry. */
    tdestroy(map->tree, free);
    map->entries.destroy = NULL;
    cache_guard(&map->entries);
    fd_guard(&map->fd);
    free(map);
}

static void insert(struct perf_map *map, struct perf_map_entry *entry, size_t size)
{
    struct perf_map_entry **node;
    while ((node = tsearch(entry, &map->tree, compare_extents)) && *node != entry)
        cache_remove(&map->entries, KEY((*node)->symbol.address));
    if (!node) {
        free(entry);
        return;
    }
    size_t cost = size + ENTRY_OVERHEAD;
    if (map->entries.cost + cost > PERF_MAP_MEMORY)
        notice_once(NOTICE_WARNING, "%s is too large; its oldest code gets no names", map->path);
    cache_put(&map->entries, KEY(entry->symbol.address), entry, cost);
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
    struct perf_map_entry *entry = xcalloc(1, sizeof(*entry) + length + 1);
    memcpy(entry->name, line, length);
    entry->symbol = (struct symbol){.address = address, .size = size, .name = entry->name};
    entry->map = map;
    insert(map, entry, sizeof(*entry) + length);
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
        if (!map->skipping_line)
            read_line(map, line);
        map->skipping_line = false;
    }
    if (line == chunk && size == sizeof(chunk)) {
        map->skipping_line = true;
        line += size;
    }
    map->consumed += line - chunk;
    return size == sizeof(chunk);
}

static void restart_at(struct perf_map *map, off_t offset)
{
    cache_guard(&map->entries);
    map->consumed = offset;
    map->skipping_line = offset > 0;
}

/* A hole in a sparse file costs its writer nothing, and must cost little here. */
static void skip_hole(struct perf_map *map, off_t file_size)
{
    off_t data = lseek(map->fd, map->consumed, SEEK_DATA);
    if (data < 0 && errno == ENXIO)
        data = file_size;
    if (data > map->consumed)
        map->consumed = data;
}

static void read_new_lines(struct perf_map *map)
{
    struct stat status;
    if (fstat(map->fd, &status))
        return;
    if (status.st_size < map->consumed) /* it is being written anew */
        restart_at(map, 0);
    /* A skipped line may replace any before it, so those are forgotten too. */
    if (status.st_size - map->consumed > MAX_UNREAD_SIZE) {
        notice_once(NOTICE_WARNING, "%s is too large; its oldest code gets no names", map->path);
        restart_at(map, status.st_size - MAX_UNREAD_SIZE);
    }
    while (map->consumed < status.st_size && read_chunk(map))
        if (map->skipping_line)
            skip_hole(map, status.st_size);
}

const struct symbol *perf_map_at(struct perf_map *map, uint64_t address)
{
    if (map->fd < 0 && (map->fd = file_open(map->root, map->path)) < 0)
        return NULL;
    read_new_lines(map);
    struct perf_map_entry **node =
        tfind(&(struct symbol){.address = address, .size = 1}, &map->tree, compare_extents);
    if (!node)
        return NULL;
    const struct perf_map_entry *entry = cache_get(&map->entries, KEY((*node)->symbol.address));
    return &entry->symbol;
}
