#include "capture/attach/late_files.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file_identity.h"
#include "base/map.h"
#include "base/notice.h"

enum late_state {
    LATE_RESOLVING,
    LATE_PROBED,
    LATE_WITHOUT_SITES
};

struct late_file {
    struct object *object; /* held */
    struct file_identity when_noted;
    enum late_state state;
    uint64_t unmapped_since; /* 0 while a process may map it */
};

struct late_files {
    struct late_files_setup setup;
    struct worker *resolver;
    struct map by_serial;
};

/* Goes to the resolver, and comes back to the manager with the sites. */
struct resolution {
    struct late_files *files;
    struct late_file *file; /* the resolver reads only its object */
    struct sites sites;
};

struct error *late_files_start(struct late_files_setup setup, struct late_files **result)
{
    struct late_files *files = *result = NEW(struct late_files);
    files->setup = setup;
    return worker_start(THREAD_RESOLVER, NULL, &files->resolver);
}

static void free_file(void *data)
{
    object_release(((struct late_file *)data)->object);
    free(data);
}

void late_files_free(struct late_files *files)
{
    if (!files)
        return;
    worker_free(files->resolver);
    map_clear(&files->by_serial, free_file);
    free(files);
}

static void forget(struct late_files *files, struct late_file *file)
{
    if (file->state == LATE_PROBED) {
        attachments_remove(files->setup.attachments, file->object);
        notice(NOTICE_DETAIL, "no longer probing %s", file->object->path);
    }
    map_remove(&files->by_serial, KEY(file->object->serial));
    free_file(file);
}

static struct late_file *longest_unmapped(const struct late_files *files)
{
    struct late_file *oldest = NULL;
    MAP_EACH(entry, &files->by_serial) {
        struct late_file *file = entry->value;
        if (file->unmapped_since && (!oldest || file->unmapped_since < oldest->unmapped_since))
            oldest = file;
    }
    return oldest;
}

/* Retired sites become free only a few seconds later, so room is made well ahead of need. */
static void make_room(struct late_files *files)
{
    for (struct late_file *file;
         site_table_is_crowded(files->setup.table) && (file = longest_unmapped(files));)
        forget(files, file);
}

static void release_sites(void *context, void *data)
{
    (void)context;
    struct resolution *resolution = data;
    VEC_EACH(site, &resolution->sites)
        site_release(*site);
    VEC_FREE(&resolution->sites);
}

static struct error *attach_sites(struct late_files *files, struct late_file *file,
                                  const struct sites *sites)
{
    struct error *error = attachments_add_late(files->setup.attachments, sites);
    if (error) {
        attachments_remove(files->setup.attachments, file->object);
        return error;
    }
    file->state = LATE_PROBED;
    return files->setup.arm(files->setup.context);
}

static void take_sites(void *context, void *data)
{
    const struct resolution *resolution = data;
    struct late_file *file = resolution->file;
    file->state = LATE_WITHOUT_SITES;
    if (resolution->sites.count) {
        SCOPED(error)
        struct error *error = attach_sites(resolution->files, file, &resolution->sites);
        if (error)
            notice(NOTICE_WARNING, "%s is not probed: %s", file->object->path, error->message);
        else
            notice(NOTICE_DETAIL, "now probing %s", file->object->path);
        make_room(resolution->files);
    }
    release_sites(context, data);
}

static void resolve(void *context, void *data)
{
    (void)context;
    ASSERT_THREAD(THREAD_RESOLVER);
    struct resolution *resolution = data;
    const struct late_files_setup *setup = &resolution->files->setup;
    plan_extend(setup->plan, resolution->file->object, &resolution->sites);
    worker_submit(setup->manager, take_sites, release_sites, resolution, sizeof(*resolution));
}

void late_files_note_mapped(struct late_files *files, struct object *object)
{
    ASSERT_THREAD(THREAD_ATTACH);
    struct map_entry *entry = map_entry(&files->by_serial, KEY(object->serial));
    struct late_file *file = entry->value;
    if (file) {
        file->unmapped_since = 0;
        return;
    }
    file = entry->value = NEW(struct late_file);
    *file = (struct late_file){object_hold(object), file_identity_of(object->fd),
                               .state = LATE_RESOLVING};
    struct resolution resolution = {.files = files, .file = file};
    worker_submit(files->resolver, resolve, NULL, &resolution, sizeof(resolution));
}

static bool can_run_again(const struct late_file *file)
{
    struct stat status;
    return !fstat(file->object->fd, &status) && status.st_nlink &&
           file_is_unchanged(file->when_noted, file_identity_of(file->object->fd));
}

void late_files_note_unmapped(struct late_files *files, struct object *object)
{
    ASSERT_THREAD(THREAD_ATTACH);
    struct late_file *file = map_get(&files->by_serial, KEY(object->serial));
    if (!file || file->state == LATE_RESOLVING)
        return;
    if (file->state == LATE_WITHOUT_SITES || !can_run_again(file))
        forget(files, file);
    else if (!file->unmapped_since)
        file->unmapped_since = clock_now();
    make_room(files);
}

void late_files_wait(struct late_files *files)
{
    worker_wait(files->resolver, ALL_JOBS, NO_DEADLINE);
}
