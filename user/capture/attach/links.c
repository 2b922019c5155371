#include "capture/attach/links.h"

#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"

#define CLOSING_THREADS 64

struct link {
    struct link_owner owner;
    int fd;
};

struct probe_links {
    VEC(struct link) open;
    unsigned closing; /* how many pauses have yet to finish */
    bool paused;
    bool taken_out; /* since the last true links_take_closed */
};

struct links {
    links_listener *listener;
    void *context;
    uint32_t probe_count;
    pthread_mutex_t lock; /* never held across a close */
    pthread_cond_t closed;
    struct probe_links *probes;
    bool for_good;
    unsigned closers; /* threads that still use this structure */
};

/* Descriptors on their way to being closed. */
struct closing {
    struct links *links;
    struct numbers probes;
    VEC(int) fds;
    atomic_size_t next;
};

struct links *links_new(uint32_t probes, links_listener *listener, void *context)
{
    struct links *links = NEW(struct links);
    *links = (struct links){listener,
                            context,
                            probes,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .closed = PTHREAD_COND_INITIALIZER,
                            .probes = xcalloc(probes, sizeof(struct probe_links))};
    return links;
}

static void *close_some(void *argument)
{
    struct closing *closing = argument;
    for (size_t i; (i = closing->next++) < closing->fds.count;)
        close(closing->fds.items[i]);
    return NULL;
}

/* Closes that overlap in time share their grace periods. */
static void close_in_parallel(struct closing *closing)
{
    pthread_t threads[CLOSING_THREADS];
    size_t started = 0;
    while (started + 1 < MIN(closing->fds.count, CLOSING_THREADS) &&
           succeeded(thread_start(&threads[started], THREAD_HELPER, close_some, closing)))
        started++;
    close_some(closing);
    while (started)
        pthread_join(threads[--started], NULL);
    VEC_FREE(&closing->fds);
}

/* Moves descriptors to `closing`, the newest first: those of one owner, or all for NULL. */
static void take_links(struct probe_links *probe, const struct link_owner *owner,
                       struct closing *closing)
{
    size_t kept = 0;
    for (size_t i = probe->open.count; i--;) {
        struct link *link = &probe->open.items[i];
        if (!owner ||
            (link->owner.group == owner->group && (!owner->pid || link->owner.pid == owner->pid)))
            VEC_PUSH(&closing->fds, take_fd(&link->fd));
    }
    VEC_EACH(link, &probe->open)
        if (link->fd >= 0)
            probe->open.items[kept++] = *link;
    probe->open.count = kept;
}

void links_free(struct links *links)
{
    if (!links)
        return;
    ASSERT_MAY_WAIT();
    struct closing closing = {0};
    pthread_mutex_lock(&links->lock);
    for (uint32_t probe = 0; probe < links->probe_count; probe++) {
        take_links(&links->probes[probe], NULL, &closing);
        VEC_FREE(&links->probes[probe].open);
    }
    pthread_mutex_unlock(&links->lock);
    close_in_parallel(&closing);
    pthread_mutex_lock(&links->lock);
    while (links->closers)
        pthread_cond_wait(&links->closed, &links->lock);
    pthread_mutex_unlock(&links->lock);
    free(links->probes);
    free(links);
}

static bool may_arm(const struct probe_links *probe)
{
    return !probe->paused && !probe->taken_out;
}

void links_add(struct links *links, struct link_owner owner, const int *fds, size_t count)
{
    ASSERT_MAY_WAIT();
    struct probe_links *probe = &links->probes[owner.probe];
    struct closing closing = {0};
    pthread_mutex_lock(&links->lock);
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&probe->open, (struct link){owner, fds[i]});
    if (!may_arm(probe))
        take_links(probe, NULL, &closing);
    pthread_mutex_unlock(&links->lock);
    close_in_parallel(&closing);
}

void links_close(struct links *links, struct link_owner owner)
{
    ASSERT_MAY_WAIT();
    struct probe_links *probe = &links->probes[owner.probe];
    struct closing closing = {0};
    pthread_mutex_lock(&links->lock);
    while (probe->closing)
        pthread_cond_wait(&links->closed, &links->lock);
    take_links(probe, &owner, &closing);
    pthread_mutex_unlock(&links->lock);
    close_in_parallel(&closing);
}

static void *finish_pause(void *argument)
{
    struct closing *closing = argument;
    struct links *links = closing->links;
    close_in_parallel(closing);
    pthread_mutex_lock(&links->lock);
    VEC_EACH(probe, &closing->probes)
        links->probes[*probe].closing--;
    pthread_mutex_unlock(&links->lock);
    VEC_FREE(&closing->probes);
    free(closing);
    links->listener(links->context);
    pthread_mutex_lock(&links->lock);
    links->closers--;
    pthread_cond_broadcast(&links->closed);
    pthread_mutex_unlock(&links->lock);
    return NULL;
}

void links_pause(struct links *links, const struct numbers *probes)
{
    if (!probes->count)
        return;
    struct closing *closing = NEW(struct closing);
    closing->links = links;
    pthread_mutex_lock(&links->lock);
    VEC_EACH(index, probes) {
        struct probe_links *probe = &links->probes[*index];
        probe->paused = probe->taken_out = true;
        probe->closing++;
        take_links(probe, NULL, closing);
        VEC_PUSH(&closing->probes, *index);
    }
    links->closers++;
    pthread_mutex_unlock(&links->lock);
    pthread_t thread;
    /* With no thread to be had, waiting is still better than leaving the probes in. */
    if (succeeded(thread_start(&thread, THREAD_HELPER, finish_pause, closing)))
        pthread_detach(thread);
    else
        finish_pause(closing);
}

void links_pause_for_good(struct links *links)
{
    pthread_mutex_lock(&links->lock);
    links->for_good = true;
    pthread_mutex_unlock(&links->lock);
    SCOPED(vec) struct numbers all = {0};
    for (uint32_t probe = 0; probe < links->probe_count; probe++)
        VEC_PUSH(&all, probe);
    links_pause(links, &all);
}

void links_resume(struct links *links, uint32_t probe)
{
    pthread_mutex_lock(&links->lock);
    links->probes[probe].paused = links->for_good;
    pthread_mutex_unlock(&links->lock);
}

bool links_take_closed(struct links *links, uint32_t index)
{
    struct probe_links *probe = &links->probes[index];
    pthread_mutex_lock(&links->lock);
    bool closed = probe->taken_out && !probe->closing;
    if (closed)
        probe->taken_out = false;
    pthread_mutex_unlock(&links->lock);
    return closed;
}

bool links_may_arm(struct links *links, uint32_t probe)
{
    pthread_mutex_lock(&links->lock);
    bool may = may_arm(&links->probes[probe]);
    pthread_mutex_unlock(&links->lock);
    return may;
}
