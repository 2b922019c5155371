#include "capture/collect/unwind_tables.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/notice.h"
#include "base/parse.h"
#include "base/thread.h"
#include "unwind/table.h"

#define ASK_PERIOD SECOND

struct job {
    uint32_t id;
    struct file_key key;
    struct object *object; /* held; NULL to remove the table */
};

struct loaded {
    struct file_key key;
    uint32_t pages; /* 0 for a file that can have no table */
    uint64_t asked;
};

struct unwind_tables {
    const struct programs *programs;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    VEC(struct job) jobs;
    bool working, ending;
    atomic_size_t count, pages;
    /* The thread's own: */
    struct map loaded;
    size_t page_limit;
};

static void remove_pages(struct unwind_tables *tables, uint32_t id, uint32_t count)
{
    for (uint32_t page = 0; page < count; page++)
        bpf_map_delete_elem(tables->programs->maps[MAP_PAGES], &(struct page_key){id, page});
}

static void unload(struct unwind_tables *tables, uint32_t id)
{
    SCOPED(heap) struct loaded *loaded = map_remove(&tables->loaded, KEY(id));
    if (!loaded || !loaded->pages)
        return;
    bpf_map_delete_elem(tables->programs->maps[MAP_OBJECTS], &loaded->key);
    remove_pages(tables, id, loaded->pages);
    tables->pages -= loaded->pages;
    tables->count--;
}

static bool evict_oldest(struct unwind_tables *tables)
{
    const struct map_entry *oldest = NULL;
    MAP_EACH(entry, &tables->loaded) {
        const struct loaded *loaded = entry->value;
        if (loaded->pages &&
            (!oldest || loaded->asked < ((const struct loaded *)oldest->value)->asked))
            oldest = entry;
    }
    if (oldest)
        unload(tables, *(const uint32_t *)map_key(oldest));
    return oldest;
}

static bool upload(struct unwind_tables *tables, const struct job *job, const struct table *table)
{
    const int *maps = tables->programs->maps;
    while (tables->pages + table->count > tables->page_limit)
        if (table->count > tables->page_limit || !evict_oldest(tables))
            return false;
    uint32_t done = 0;
    while (done < table->count &&
           !bpf_map_update_elem(maps[MAP_PAGES], &(struct page_key){job->id, done},
                                &table->items[done], BPF_ANY))
        done++;
    if (done == table->count &&
        (!bpf_map_update_elem(maps[MAP_OBJECTS], &job->key, &job->id, BPF_ANY) ||
         (evict_oldest(tables) &&
          !bpf_map_update_elem(maps[MAP_OBJECTS], &job->key, &job->id, BPF_ANY))))
        return true;
    remove_pages(tables, job->id, done);
    return false;
}

static void load(struct unwind_tables *tables, const struct job *job)
{
    struct loaded *loaded = map_get(&tables->loaded, KEY(job->id));
    if (!loaded) {
        SCOPED(vec) struct table table = {0};
        table_compile(job->object, &table);
        loaded = NEW(struct loaded);
        loaded->key = job->key;
        if (table.count && upload(tables, job, &table)) {
            loaded->pages = (uint32_t)table.count;
            tables->pages += table.count;
            tables->count++;
        } else if (table.count) {
            notice(NOTICE_DETAIL, "no room for the unwind table of %s; its stacks will be copied",
                   job->object->path);
        }
        map_entry(&tables->loaded, KEY(job->id))->value = loaded;
    }
    loaded->asked = clock_now();
}

static void *work(void *argument)
{
    struct unwind_tables *tables = argument;
    pthread_mutex_lock(&tables->lock);
    while (!tables->ending) {
        tables->working = tables->jobs.count;
        if (!tables->working) {
            pthread_cond_broadcast(&tables->changed);
            pthread_cond_wait(&tables->changed, &tables->lock);
            continue;
        }
        struct job job = tables->jobs.items[0];
        memmove(tables->jobs.items, tables->jobs.items + 1, --tables->jobs.count * sizeof(job));
        pthread_mutex_unlock(&tables->lock);
        if (job.object)
            load(tables, &job);
        else
            unload(tables, job.id);
        object_release(job.object);
        pthread_mutex_lock(&tables->lock);
    }
    pthread_mutex_unlock(&tables->lock);
    return NULL;
}

struct error *unwind_tables_start(const struct programs *programs, struct unwind_tables **result)
{
    struct unwind_tables *tables = NEW(struct unwind_tables);
    uint64_t limit;
    if (!parse_size(getenv("STACKTAP_TABLE_MEMORY") ?: "", &limit) || limit > TABLE_MEMORY_LIMIT)
        limit = TABLE_MEMORY_LIMIT;
    *tables = (struct unwind_tables){.programs = programs,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .page_limit = limit / STACK_PAGE};
    struct error *failure = thread_start(&tables->thread, THREAD_TABLES, work, tables);
    if (failure) {
        free(tables);
        return failure;
    }
    *result = tables;
    return NULL;
}

void unwind_tables_free(struct unwind_tables *tables)
{
    if (!tables)
        return;
    pthread_mutex_lock(&tables->lock);
    tables->ending = true;
    pthread_cond_broadcast(&tables->changed);
    pthread_mutex_unlock(&tables->lock);
    pthread_join(tables->thread, NULL);
    VEC_EACH(job, &tables->jobs)
        object_release(job->object);
    VEC_FREE(&tables->jobs);
    map_clear(&tables->loaded, free);
    free(tables);
}

static void add_job(struct unwind_tables *tables, struct job job)
{
    pthread_mutex_lock(&tables->lock);
    VEC_PUSH(&tables->jobs, job);
    pthread_cond_broadcast(&tables->changed);
    pthread_mutex_unlock(&tables->lock);
}

void unwind_tables_request(struct unwind_tables *tables, struct file *file, uint64_t now)
{
    if (!tables->programs->config.settings.walk_in_bpf || !file->id ||
        (file->table_requested && now < file->table_requested + ASK_PERIOD))
        return;
    file->table_requested = now;
    add_job(tables, (struct job){file->id, file->identity.key, object_hold(file->object)});
}

void unwind_tables_forget(struct unwind_tables *tables, const struct file *file)
{
    if (!file->table_requested)
        return;
    /* Once the file is closed, its inode's address may be another's. */
    bpf_map_delete_elem(tables->programs->maps[MAP_OBJECTS], &file->identity.key);
    add_job(tables, (struct job){.id = file->id, .key = file->identity.key});
}

void unwind_tables_wait(struct unwind_tables *tables, uint64_t nanoseconds)
{
    struct timespec until = clock_timespec(clock_read(CLOCK_REALTIME) + nanoseconds);
    pthread_mutex_lock(&tables->lock);
    while ((tables->working || tables->jobs.count) &&
           !pthread_cond_timedwait(&tables->changed, &tables->lock, &until))
        continue;
    pthread_mutex_unlock(&tables->lock);
}

void unwind_tables_usage(struct unwind_tables *tables, size_t *count, size_t *bytes)
{
    *count = tables->count;
    *bytes = tables->pages * STACK_PAGE;
}
