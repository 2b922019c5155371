#include "capture/collect/queue.h"

#include <pthread.h>

#include "base/clock.h"

#define QUEUE_LIMIT ((size_t)32 << 20)

struct node {
    struct node *next;
    struct text batch;
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct node *first, **last;
    atomic_size_t bytes;
    bool closed;
};

void item_hold(const struct item *item)
{
    container_hold(item->container);
    stack_hold(item->kernel);
    stack_hold(item->user);
    stack_hold(item->named);
}

void item_release(const struct item *item)
{
    container_release(item->container);
    stack_release(item->kernel);
    stack_release(item->user);
    stack_release(item->named);
}

void batch_add(struct text *batch, const struct item *item, const void *values)
{
    text_append(batch, item, sizeof(*item));
    if (item->values_size)
        text_append(batch, values, item->values_size);
}

const struct item *batch_next(const struct text *batch, const struct item *item)
{
    size_t next = item ? (size_t)((const char *)(item + 1) - batch->data) + item->values_size : 0;
    return next < batch->length ? (const struct item *)(const void *)(batch->data + next) : NULL;
}

struct queue *queue_new(void)
{
    struct queue *queue = NEW(struct queue);
    *queue = (struct queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .last = &queue->first};
    return queue;
}

void queue_free(struct queue *queue)
{
    if (!queue)
        return;
    SCOPED(text) struct text batch = {0};
    queue_close(queue);
    while (queue_take(queue, &batch, 0))
        for (const struct item *item = NULL; (item = batch_next(&batch, item));)
            item_release(item);
    free(queue);
}

void queue_put(struct queue *queue, struct text *batch)
{
    if (!batch->length)
        return;
    struct node *node = NEW(struct node);
    node->batch = (struct text){xmemdup(batch->data, batch->length), batch->length, batch->length};
    queue->bytes += batch->length;
    batch->length = 0;
    pthread_mutex_lock(&queue->lock);
    *queue->last = node;
    queue->last = &node->next;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

bool queue_is_full(struct queue *queue)
{
    return queue->bytes >= QUEUE_LIMIT;
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

bool queue_take(struct queue *queue, struct text *batch, uint64_t timeout)
{
    struct timespec until = clock_timespec(clock_now() + timeout);
    pthread_mutex_lock(&queue->lock);
    while (!queue->first && !queue->closed &&
           !pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until))
        continue;
    SCOPED(heap) struct node *node = queue->first;
    if (node && !(queue->first = node->next))
        queue->last = &queue->first;
    bool open = node || !queue->closed;
    pthread_mutex_unlock(&queue->lock);
    text_guard(batch);
    *batch = node ? node->batch : (struct text){0};
    queue->bytes -= batch->length;
    return open;
}
