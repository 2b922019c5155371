#include "capture/attach/manager.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/notice.h"

#define KEEPER_NICENESS (-10)
#define CLEAR_PERIOD SECOND
#define LONGEST_WAIT (60 * SECOND)

struct keeper {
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

struct keeper *keeper_new(struct plan *plan, struct attachments *attachments, struct budget *budget)
{
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){plan, attachments, budget, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    return keeper;
}

void keeper_offer_object(void *context, struct object *object)
{
    struct keeper *keeper = context;
    pthread_mutex_lock(&keeper->lock);
    if (keeper->ever_offered.count > UINT16_MAX)
        map_clear(&keeper->ever_offered, NULL);
    if (map_add(&keeper->ever_offered, KEY(object->serial))) {
        VEC_PUSH(&keeper->offered, object_hold(object));
        pthread_cond_signal(&keeper->changed);
    }
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_note_fork(void *context, const struct numbers *children)
{
    struct keeper *keeper = context;
    pthread_mutex_lock(&keeper->lock);
    VEC_EACH(child, children)
        VEC_PUSH(&keeper->children, *child);
    pthread_cond_signal(&keeper->changed);
    keeper->forked = true;
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_note_alarm(void *context)
{
    struct keeper *keeper = context;
    pthread_mutex_lock(&keeper->lock);
    keeper->alarmed = true;
    pthread_cond_signal(&keeper->changed);
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_catch_up(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->lock);
    SCOPED(objects) struct objects offered = keeper->offered;
    keeper->offered = (struct objects){0};
    pthread_mutex_unlock(&keeper->lock);
    VEC_EACH(object, &offered) {
        const struct sites *sites = &keeper->plan->sites;
        size_t before = sites->count;
        plan_extend(keeper->plan, *object);
        if (sites->count == before)
            continue;
        SCOPED(error)
        struct error *error =
            attachments_add(keeper->attachments, sites->items + before, sites->count - before)
                ?: attachments_arm(keeper->attachments, keeper->started);
        if (error)
            notice(NOTICE_WARNING, "%s is not probed: %s", (*object)->path, error->message);
        else
            notice(NOTICE_DETAIL, "now probing %s", (*object)->path);
    }
}

static void *keep(void *argument)
{
    struct keeper *keeper = argument;
    /* Its work is brief and cannot wait, least of all on a host with no CPU to spare. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), KEEPER_NICENESS);
    uint64_t next_review = keeper->budget ? clock_now() + FAST_REVIEW : UINT64_MAX;
    uint64_t last_review = 0, next_clearing = 0;
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->ending) {
        uint64_t now = clock_now();
        if (keeper->alarmed)
            next_review = MIN(next_review, last_review + FAST_REVIEW);
        keeper->alarmed = false;
        bool clear = keeper->forked && now >= next_clearing;
        if (!clear && now < next_review && !keeper->offered.count && !keeper->children.count) {
            struct timespec until = clock_timespec(
                MIN(next_review, keeper->forked ? next_clearing : now + LONGEST_WAIT));
            pthread_cond_clockwait(&keeper->changed, &keeper->lock, CLOCK_MONOTONIC, &until);
            continue;
        }
        keeper->forked &= !clear;
        SCOPED(vec) struct numbers children = keeper->children;
        keeper->children = (struct numbers){0};
        pthread_mutex_unlock(&keeper->lock);
        if (children.count)
            attachments_pin_children(keeper->attachments, &children);
        if (now >= next_review) {
            uint64_t wait = budget_review(keeper->budget);
            last_review = clock_now();
            next_review = last_review + wait;
        }
        keeper_catch_up(keeper);
        if (clear) {
            attachments_clear_children(keeper->attachments);
            next_clearing = clock_now() + CLEAR_PERIOD;
        }
        pthread_mutex_lock(&keeper->lock);
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

struct error *keeper_start(struct keeper *keeper)
{
    keeper->started = true;
    int failure = thread_start(&keeper->thread, keep, keeper);
    if (failure)
        keeper->started = false;
    return failure ? error_errno(failure, "cannot start a thread") : NULL;
}

void keeper_stop(struct keeper *keeper)
{
    if (!keeper || !keeper->started)
        return;
    pthread_mutex_lock(&keeper->lock);
    keeper->ending = true;
    pthread_cond_signal(&keeper->changed);
    pthread_mutex_unlock(&keeper->lock);
    pthread_join(keeper->thread, NULL);
    keeper->started = false;
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper)
        return;
    keeper_stop(keeper);
    objects_guard(&keeper->offered);
    VEC_FREE(&keeper->children);
    map_guard(&keeper->ever_offered);
    free(keeper);
}
