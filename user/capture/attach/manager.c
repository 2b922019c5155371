#include "capture/attach/manager.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/thread.h"

#define MANAGER_NICENESS (-10)
#define CLEAR_PERIOD SECOND
#define LONGEST_WAIT (60 * SECOND)

struct attach_manager {
    struct plan *plan;
    struct attachments *attachments;
    struct budget *budget;
    pthread_t thread;
    bool started;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct objects offered;
    struct numbers children;
    struct map ever_offered; /* serials */
    bool forked, alarmed, ending;
};

struct attach_manager *attach_manager_new(struct plan *plan, struct attachments *attachments,
                                          struct budget *budget)
{
    struct attach_manager *manager = NEW(struct attach_manager);
    *manager = (struct attach_manager){plan, attachments, budget, .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER};
    return manager;
}

void attach_manager_offer_object(void *context, struct object *object)
{
    struct attach_manager *manager = context;
    pthread_mutex_lock(&manager->lock);
    if (manager->ever_offered.count > UINT16_MAX)
        map_clear(&manager->ever_offered, NULL);
    if (map_add(&manager->ever_offered, KEY(object->serial))) {
        VEC_PUSH(&manager->offered, object_hold(object));
        pthread_cond_signal(&manager->changed);
    }
    pthread_mutex_unlock(&manager->lock);
}

void attach_manager_note_fork(void *context, const struct numbers *children)
{
    struct attach_manager *manager = context;
    pthread_mutex_lock(&manager->lock);
    VEC_EACH(child, children)
        VEC_PUSH(&manager->children, *child);
    pthread_cond_signal(&manager->changed);
    manager->forked = true;
    pthread_mutex_unlock(&manager->lock);
}

void attach_manager_note_alarm(void *context)
{
    struct attach_manager *manager = context;
    pthread_mutex_lock(&manager->lock);
    manager->alarmed = true;
    pthread_cond_signal(&manager->changed);
    pthread_mutex_unlock(&manager->lock);
}

void attach_manager_catch_up(struct attach_manager *manager)
{
    pthread_mutex_lock(&manager->lock);
    SCOPED(objects) struct objects offered = manager->offered;
    manager->offered = (struct objects){0};
    pthread_mutex_unlock(&manager->lock);
    VEC_EACH(object, &offered) {
        struct sites *sites = &manager->plan->sites;
        size_t before = sites->count;
        plan_extend(manager->plan, *object, sites);
        if (sites->count == before)
            continue;
        SCOPED(error)
        struct error *error =
            attachments_add(manager->attachments, sites->items + before, sites->count - before)
                ?: attachments_arm(manager->attachments, manager->started);
        if (error)
            notice(NOTICE_WARNING, "%s is not probed: %s", (*object)->path, error->message);
        else
            notice(NOTICE_DETAIL, "now probing %s", (*object)->path);
    }
}

static void *keep(void *argument)
{
    struct attach_manager *manager = argument;
    /* Its work is brief and cannot wait, least of all on a host with no CPU to spare. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), MANAGER_NICENESS);
    uint64_t next_review = manager->budget ? clock_now() + FAST_REVIEW : UINT64_MAX;
    uint64_t last_review = 0, next_clearing = 0;
    pthread_mutex_lock(&manager->lock);
    while (!manager->ending) {
        uint64_t now = clock_now();
        if (manager->alarmed)
            next_review = MIN(next_review, last_review + FAST_REVIEW);
        manager->alarmed = false;
        bool clear = manager->forked && now >= next_clearing;
        if (!clear && now < next_review && !manager->offered.count && !manager->children.count) {
            struct timespec until = clock_timespec(
                MIN(next_review, manager->forked ? next_clearing : now + LONGEST_WAIT));
            pthread_cond_clockwait(&manager->changed, &manager->lock, CLOCK_MONOTONIC, &until);
            continue;
        }
        manager->forked &= !clear;
        SCOPED(vec) struct numbers children = manager->children;
        manager->children = (struct numbers){0};
        pthread_mutex_unlock(&manager->lock);
        if (children.count)
            attachments_pin_children(manager->attachments, &children);
        if (now >= next_review) {
            uint64_t wait = budget_review(manager->budget);
            last_review = clock_now();
            next_review = last_review + wait;
        }
        attach_manager_catch_up(manager);
        if (clear) {
            attachments_clear_children(manager->attachments);
            next_clearing = clock_now() + CLEAR_PERIOD;
        }
        pthread_mutex_lock(&manager->lock);
    }
    pthread_mutex_unlock(&manager->lock);
    return NULL;
}

struct error *attach_manager_start(struct attach_manager *manager)
{
    manager->started = true;
    struct error *failure = thread_start(&manager->thread, THREAD_ATTACH, keep, manager);
    if (failure)
        manager->started = false;
    return failure;
}

void attach_manager_stop(struct attach_manager *manager)
{
    if (!manager || !manager->started)
        return;
    pthread_mutex_lock(&manager->lock);
    manager->ending = true;
    pthread_cond_signal(&manager->changed);
    pthread_mutex_unlock(&manager->lock);
    pthread_join(manager->thread, NULL);
    manager->started = false;
}

void attach_manager_free(struct attach_manager *manager)
{
    if (!manager)
        return;
    attach_manager_stop(manager);
    objects_guard(&manager->offered);
    VEC_FREE(&manager->children);
    map_guard(&manager->ever_offered);
    free(manager);
}
