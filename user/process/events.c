#include "process/events.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/notice.h"
#include "base/text.h"
#include "kernel/perf.h"
#include "process/proc.h"

#define BUFFER_SIZE ((size_t)1 << 20)
#define ALL_BUFFERS_SIZE ((size_t)16 << 20)
#define SMALLEST_BUFFER ((size_t)64 << 10)
#define LARGEST_EVENT 4200
/* Beyond so many events, one for each CPU is cheaper than one for each thread on each CPU. */
#define MAX_THREAD_EVENTS 2048

struct buffer {
    int cpu, fd;
    struct perf_event_mmap_page *page;
    size_t mapped_size;
    uint64_t last_time;
};

struct pending {
    uint64_t time, order;
    struct perf_event_header *event;
};

struct process_events {
    VEC(int) fds;
    VEC(struct buffer) buffers;
    VEC(struct pending) pending;
    uint64_t count;
    bool only_known; /* the events come from more processes than are wanted */
    bool descendants;
    bool per_cpu;     /* the events belong to CPUs, and not to threads */
    struct map given; /* the pids at the start -> whether the first thread has ended */
    int epoll;
    bool gap; /* a CPU has run without an event */
};

struct mmap_event {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

/* The record of a fork or an exit. That of an exec starts the same, with a tid in place of the
 * parent. */
struct task_event {
    struct perf_event_header header;
    uint32_t pid, parent, tid;
};

static struct error *map_buffer(struct process_events *events, int cpu, int fd)
{
    size_t size = BUFFER_SIZE, page = (size_t)getpagesize();
    while (size > 4 * SMALLEST_BUFFER && size * (size_t)cpu_limit() > ALL_BUFFERS_SIZE)
        size /= 2;
    for (; size >= SMALLEST_BUFFER; size /= 2) {
        void *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (memory == MAP_FAILED)
            continue;
        VEC_PUSH(&events->buffers, (struct buffer){cpu, fd, memory, page + size, clock_now()});
        epoll_ctl(events->epoll, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET});
        return NULL;
    }
    return error_hint(error_errno(errno, "cannot map a buffer for process events"),
                      "raise the limit on locked memory, or give stacktap CAP_IPC_LOCK");
}

static struct error *open_on_cpu(struct process_events *events, const struct numbers *tids, int cpu)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .sample_type = PERF_SAMPLE_TIME,
                                         .sample_id_all = 1,
                                         .mmap = 1,
                                         .mmap2 = 1,
                                         .comm = 1,
                                         .comm_exec = 1,
                                         .task = 1,
                                         .inherit = tids->count > 0,
                                         .inherit_thread = tids->count > 0 && !events->descendants,
                                         .watermark = 1,
                                         .wakeup_watermark = 1,
                                         .use_clockid = 1,
                                         .clockid = CLOCK_MONOTONIC};
    int first = -1;
    for (size_t i = 0; i < MAX(tids->count, 1); i++) {
        int fd = perf_open(attributes, tids->count ? (int)tids->items[i] : -1, cpu);
        if (fd < 0 && (errno == ESRCH || errno == ENODEV))
            continue;
        if (fd < 0)
            return error_hint(error_errno(errno, "cannot follow processes through perf events"),
                              "see 'stacktap doctor'");
        VEC_PUSH(&events->fds, fd);
        if (first < 0)
            TRY(map_buffer(events, cpu, first = fd));
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, first))
            return error_errno(errno, "cannot share a buffer for process events");
    }
    return NULL;
}

struct error *process_events_start(const struct numbers *pids, bool descendants, int epoll,
                                   struct process_events **result)
{
    struct process_events *events = *result = NEW(struct process_events);
    SCOPED(vec) struct numbers tids = {0};
    VEC_EACH(pid, pids) {
        uint32_t key = (uint32_t)*pid;
        map_entry(&events->given, KEY(key))->number = !proc_is_running(*pid);
        proc_threads(*pid, &tids);
    }
    events->descendants = descendants;
    events->only_known = pids->count;
    if (tids.count > 1 && tids.count * (size_t)cpu_limit() > MAX_THREAD_EVENTS)
        tids.count = 0;
    events->per_cpu = !tids.count;
    events->epoll = epoll;
    for (int cpu = 0; cpu < cpu_limit(); cpu++)
        TRY(open_on_cpu(events, &tids, cpu));
    if (tids.count)
        events->only_known = false;
    return NULL;
}

void process_events_free(struct process_events *events)
{
    if (!events)
        return;
    VEC_EACH(buffer, &events->buffers)
        munmap(buffer->page, buffer->mapped_size);
    VEC_EACH(fd, &events->fds)
        close(*fd);
    VEC_EACH(pending, &events->pending)
        free(pending->event);
    VEC_FREE(&events->buffers);
    VEC_FREE(&events->fds);
    map_guard(&events->given);
    VEC_FREE(&events->pending);
    free(events);
}

/* The kernel tells of a loss only with the next event that fits, which may never come. So a buffer
 * that has been too full for some event counts as having lost one. Returns the time after which
 * events were lost, or 0. */
static uint64_t read_buffer(struct process_events *events, struct buffer *buffer)
{
    struct perf_event_mmap_page *page = buffer->page;
    const char *data = (const char *)page + page->data_offset;
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail,
             lost = 0;
    bool full = page->data_size - (head - tail) < LARGEST_EVENT;
    while (tail < head) {
        size_t at = tail % page->data_size,
               size = ((const struct perf_event_header *)(const void *)(data + at))->size;
        size_t first_part = MIN(size, page->data_size - at);
        struct perf_event_header *event = xcalloc(1, size + sizeof(struct mmap_event));
        memcpy(event, data + at, first_part);
        memcpy((char *)event + first_part, data, size - first_part);
        if (event->type == PERF_RECORD_LOST && !lost)
            lost = buffer->last_time;
        memcpy(&buffer->last_time, (char *)event + size - sizeof(uint64_t), sizeof(uint64_t));
        VEC_PUSH(&events->pending, (struct pending){buffer->last_time, events->count++, event});
        tail += size;
    }
    __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
    return lost || !full ? lost : buffer->last_time;
}

struct error *process_events_add_cpu(struct process_events *events, int cpu)
{
    if (!events->per_cpu)
        return NULL;
    size_t kept = 0;
    /* An event of a CPU has one descriptor, and that has the buffer. */
    for (size_t i = 0; i < events->buffers.count; i++) {
        struct buffer buffer = events->buffers.items[i];
        if (buffer.cpu == cpu) {
            read_buffer(events, &buffer);
            munmap(buffer.page, buffer.mapped_size);
            close(buffer.fd);
        } else {
            events->buffers.items[kept] = buffer;
            events->fds.items[kept++] = buffer.fd;
        }
    }
    events->buffers.count = events->fds.count = kept;
    events->gap = true;
    return open_on_cpu(events, &(struct numbers){0}, cpu);
}

static int compare_pending(const void *left, const void *right)
{
    const struct pending *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->order, b->order);
}

/* Applies one event. Returns whether it is a process's birth, its exec, the exit of its first
 * thread or, for a given process that has lost that one, the exit of any. */
static bool apply(const struct process_events *events, const struct pending *pending,
                  struct address_spaces *spaces)
{
    const struct task_event *task = (const void *)pending->event;
    const struct mmap_event *map = (const void *)pending->event;
    uint32_t type = pending->event->type;
    if (!task->pid ||
        (events->only_known &&
         !address_spaces_know(spaces, type == PERF_RECORD_FORK ? task->parent : task->pid)))
        return false;
    struct map_entry *leaderless = map_find(&events->given, KEY(task->pid));
    if (type == PERF_RECORD_MMAP2) {
        address_spaces_map(
            spaces, &(struct mapped_file){map->pid, map->start, map->start + map->size, map->offset,
                                          makedev(map->major, map->minor), map->inode,
                                          map->generation, pending->time, map->path});
    } else if (type == PERF_RECORD_COMM && (pending->event->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        address_spaces_exec(spaces, task->pid, pending->time);
        if (leaderless)
            leaderless->number = false;
        return true;
    } else if (type == PERF_RECORD_EXIT && task->pid == task->tid) {
        address_spaces_exit(spaces, task->pid, pending->time);
        if (leaderless)
            leaderless->number = true;
        return true;
    } else if (type == PERF_RECORD_EXIT) {
        return leaderless && leaderless->number;
    } else if (type == PERF_RECORD_FORK && task->pid == task->tid) {
        if (events->descendants)
            address_spaces_fork(spaces, task->parent, task->pid, pending->time);
        return true;
    }
    return false;
}

bool process_events_poll(struct process_events *events, struct address_spaces *spaces,
                         struct numbers *born)
{
    /* What happens from now on waits for the next call: its cause may be in a buffer already read.
     */
    uint64_t now = clock_now(), lost = UINT64_MAX;
    VEC_EACH(buffer, &events->buffers)
        lost = MIN(lost, read_buffer(events, buffer) ?: UINT64_MAX);
    VEC_SORT(&events->pending, compare_pending);
    size_t kept = 0;
    VEC_EACH(pending, &events->pending) {
        if (pending->time > now) {
            events->pending.items[kept++] = *pending;
            continue;
        }
        if (pending->time <= lost && apply(events, pending, spaces))
            VEC_PUSH(born, ((const struct task_event *)(const void *)pending->event)->pid);
        free(pending->event);
    }
    events->pending.count = kept;
    if (lost != UINT64_MAX) {
        notice_once(NOTICE_WARNING, "processes came and went faster than they could be followed; "
                                    "some stacks will end with no-mapping");
        address_spaces_lose_track(spaces, lost + 1);
    }
    bool had_gap = events->gap;
    if (had_gap && lost == UINT64_MAX)
        address_spaces_lose_track(spaces, now + 1);
    events->gap = false;
    return lost == UINT64_MAX && !had_gap;
}
