#include "capture/collect/queue.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/thread.h"

struct node {
    struct node *next;
    struct text batch;
    size_t size; /* with its stacks */
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct node *first, **last;
    atomic_size_t bytes;
    bool closed;
};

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
    node->size = batch->length;
    for (const struct item *item = NULL; (item = batch_next(batch, item));)
        node->size += item->stacks_size;
    queue->bytes += node->size;
    batch->length = 0;
    pthread_mutex_lock(&queue->lock);
    *queue->last = node;
    queue->last = &node->next;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

size_t queue_size(const struct queue *queue)
{
    return queue->bytes;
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
    ASSERT_THREAD(THREAD_MAIN);
    struct timespec until = clock_deadline(clock_now() + timeout);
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
    queue->bytes -= node ? node->size : 0;
    return open;
}
