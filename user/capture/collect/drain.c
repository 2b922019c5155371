#include "capture/collect/drain.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/thread.h"
#include "capture/collect/cgroups.h"
#include "capture/collect/count_reader.h"
#include "capture/collect/ring.h"
#include "capture/collect/stacks.h"
#include "capture/load/selection.h"
#include "object/loader.h"
#include "process/events.h"
#include "process/proc.h"

#define SLICE ((uint64_t)512 << 10) /* of the ring, between looks at process events */
#define NAP (10 * MILLISECOND)
#define STAY_AWAKE (100 * MILLISECOND)
#define SWEEP_PERIOD SECOND
#define SETTLE_TIME (2 * SECOND) /* for hits that were under way at the stop */
#define PRELOAD_TIME (3 * SECOND)

enum {
    WOKEN,
    PROCESS_ENDED
};

struct candidate_object {
    uint32_t pid;
    struct object *object;
};

struct drain {
    struct drain_setup setup;
    struct files *files;
    struct address_spaces *spaces;
    struct process_events *events;
    struct unwind_tables *tables;
    struct stacks *stacks;
    struct cgroups *cgroups;
    struct ring ring;
    struct count_reader counts;
    struct text batch;
    VEC(struct candidate_object) candidates;

    pthread_t thread;
    bool started;
    int epoll, waker;
    VEC(int) pidfds;
    size_t ended;
    atomic_bool stop_requested;
    uint64_t end_time;
    uint64_t drained_until; /* every hit before this time has been read */

    _Atomic uint64_t delivered, in_bpf, from_copy;
    _Atomic uint64_t decided_here, undecidable; /* hits that BPF left to user space */
};

static void identify_file(void *context, int fd, struct identity *identity)
{
    programs_identify(((struct drain *)context)->setup.programs, fd, identity);
}

static void forget_file(void *context, const struct file *file)
{
    unwind_tables_forget(((struct drain *)context)->tables, file);
}

static void note_mapping(void *context, uint32_t pid, struct file *file)
{
    struct drain *drain = context;
    if (drain->setup.plan->has_user_probes && pid != (uint32_t)getpid() &&
        plan_wants(drain->setup.plan, file->object->path))
        VEC_PUSH(&drain->candidates, (struct candidate_object){pid, object_hold(file->object)});
}

static void offer_candidates(struct drain *drain)
{
    const struct targets *targets = drain->setup.targets;
    VEC_EACH(candidate, &drain->candidates) {
        if (!targets->by_cgroup || cgroups_select_process(drain->cgroups, candidate->pid))
            drain->setup.on_object(drain->setup.context, candidate->object);
        object_release(candidate->object);
    }
    drain->candidates.count = 0;
}

static void make_item(void *context, const struct hit_head *hit, const uint64_t *words,
                      struct item *item)
{
    struct drain *drain = context;
    *item = (struct item){.site = site_table_get(drain->setup.sites, hit->key.site),
                          .count = 1,
                          .time = hit->time,
                          .pid = hit->pid,
                          .tid = hit->tid,
                          .cpu = hit->cpu,
                          .values_size = hit->key.value_words * (uint32_t)sizeof(*words),
                          .container =
                              container_hold(cgroups_container(drain->cgroups, hit->key.cgroup))};
    memcpy(item->comm, hit->key.comm, sizeof(hit->key.comm));
    stacks_fill(drain->stacks, hit, words, item);
}

/* Does for a hit what BPF would have done had it known the cgroup. */
static bool decide(struct drain *drain, const struct hit_head *hit)
{
    enum cgroup_verdict verdict = cgroups_verdict(drain->cgroups, hit->key.cgroup);
    uint64_t limit = drain->setup.request->max_hits;
    drain->undecidable += verdict == CGROUP_UNDECIDED;
    if (verdict != CGROUP_SELECTED ||
        (limit && __atomic_fetch_add(&drain->setup.programs->control->hits_taken, 1,
                                     __ATOMIC_RELAXED) >= limit))
        return false;
    drain->decided_here++;
    return true;
}

/* Reads at most a slice. Returns whether anything was there. */
static bool read_ring(struct drain *drain, uint64_t end)
{
    uint64_t start = drain->ring.position, hits = 0, in_bpf = 0, from_copy = 0;
    for (struct span record;
         drain->ring.position - start < SLICE && ring_next(&drain->ring, end, &record);) {
        const struct hit_head *hit = (const void *)record.data;
        if (hit->type == RECORD_STACK_PAGE) {
            stacks_add_page(drain->stacks, (const void *)record.data);
        } else if (hit->type == RECORD_ALARM) {
            drain->setup.on_alarm(drain->setup.context);
        } else if (hit->type == RECORD_CGROUP) {
            cgroups_learn(drain->cgroups, (const void *)record.data);
        } else if (!(hit->key.flags & HIT_UNDECIDED) || decide(drain, hit)) {
            struct item item;
            make_item(drain, hit, (const uint64_t *)(hit + 1), &item);
            batch_add(&drain->batch, &item, hit + 1);
            hits++;
            in_bpf += hit->key.user == USER_COMPLETE || hit->key.user == USER_MAX_STACK;
            from_copy += hit->key.user == USER_COPIED;
        }
    }
    ring_release(&drain->ring);
    drain->delivered += hits;
    drain->in_bpf += in_bpf;
    drain->from_copy += from_copy;
    queue_put(drain->setup.queue, &drain->batch);
    return drain->ring.position != start;
}

static bool take_turn(struct drain *drain, bool read_hits)
{
    uint64_t now = clock_now(), end = ring_end(&drain->ring);
    SCOPED(vec) struct numbers born = {0};
    process_events_poll(drain->events, drain->spaces, &born);
    if (born.count && drain->setup.pids->count && drain->setup.plan->has_user_probes)
        drain->setup.on_fork(drain->setup.context, &born);
    bool progress = read_hits && read_ring(drain, end);
    if (drain->ring.position >= end)
        drain->drained_until = now;
    offer_candidates(drain);
    return progress;
}

static void collect_counts(struct drain *drain)
{
    uint64_t hits, unwound;
    count_reader_scan(&drain->counts, make_item, drain);
    count_reader_collect(&drain->counts, &drain->batch, &hits, &unwound);
    drain->delivered += hits;
    drain->in_bpf += unwound;
    queue_put(drain->setup.queue, &drain->batch);
}

static void sweep(struct drain *drain, uint64_t now)
{
    count_reader_scan(&drain->counts, make_item, drain);
    stacks_sweep(drain->stacks);
    SCOPED(vec) struct numbers escaped = {0};
    address_spaces_sweep(drain->spaces, drain->drained_until - SWEEP_PERIOD, &escaped);
    VEC_EACH(pid, &escaped)
        if (drain->setup.pids->count)
            notice_once(NOTICE_WARNING,
                        "process %" PRIu64 " ran a set-user-ID program, and the kernel dropped "
                        "what stacktap had attached to it\n"
                        "its hits may be missing; select it with --comm or --cgroup instead",
                        *pid);
    /* Hits that still wait in the ring may name any file or cgroup. */
    if (now - drain->drained_until < SWEEP_PERIOD) {
        files_sweep(drain->files, now);
        cgroups_sweep(drain->cgroups, now);
    }
    if (drain->setup.request->command)
        selection_sweep(drain->setup.programs);
}

static void wait_for_work(struct drain *drain, enum drain_state state, uint64_t timeout)
{
    volatile struct control *control = drain->setup.programs->control;
    control->drain = state;
    atomic_thread_fence(memory_order_seq_cst);
    if (state == DRAIN_ASLEEP && ring_end(&drain->ring) != drain->ring.position)
        timeout = MIN(timeout, MILLISECOND);
    struct epoll_event events[16];
    int count = epoll_wait(drain->epoll, events, ARRAY_SIZE(events),
                           (int)((timeout + MILLISECOND - 1) / MILLISECOND));
    control->drain = DRAIN_BUSY;
    for (int i = 0; i < count; i++)
        drain->ended += events[i].data.u64 == PROCESS_ENDED;
}

static bool is_over(const struct drain *drain)
{
    const struct request *request = drain->setup.request;
    return drain->stop_requested ||
           (drain->setup.pids->count && drain->ended >= drain->pidfds.count) ||
           (request->max_hits && drain->setup.programs->control->hits_taken >= request->max_hits);
}

static void run_until_over(struct drain *drain)
{
    const struct request *request = drain->setup.request;
    uint64_t now = clock_now(), last_hit = now, next_sweep = now + SWEEP_PERIOD;
    uint64_t deadline = request->duration ? now + request->duration : UINT64_MAX;
    uint64_t next_interval = request->interval ? now + request->interval : UINT64_MAX;
    while (!is_over(drain) && now < deadline) {
        bool full = queue_is_full(drain->setup.queue), progress = take_turn(drain, !full);
        now = clock_now();
        if (now >= next_interval && now < deadline && !full) {
            collect_counts(drain);
            batch_add(&drain->batch, &(struct item){0}, NULL);
            queue_put(drain->setup.queue, &drain->batch);
            next_interval += request->interval * ((now - next_interval) / request->interval + 1);
        }
        if (now >= next_sweep) {
            sweep(drain, now);
            next_sweep = now + SWEEP_PERIOD;
        }
        if (progress)
            last_hit = now;
        uint64_t next = MIN(MIN(next_sweep, deadline), full ? UINT64_MAX : next_interval),
                 left = next > now ? next - now : 0;
        /* Counted hits wake nobody, so a limit on them has to be looked at. */
        if (full)
            wait_for_work(drain, DRAIN_BUSY, MIN(left, NAP));
        else if (progress && ring_end(&drain->ring) - drain->ring.position >= drain->ring.size / 8)
            wait_for_work(drain, DRAIN_BUSY, 0);
        else if (now - last_hit < STAY_AWAKE || (request->counting && request->max_hits))
            wait_for_work(drain, DRAIN_POLLING, MIN(left, NAP));
        else
            wait_for_work(drain, DRAIN_ASLEEP, left);
        now = clock_now();
    }
}

static void *run(void *argument)
{
    struct drain *drain = argument;
    run_until_over(drain);
    drain->setup.programs->control->running = false;
    drain->end_time = clock_now();
    for (uint64_t give_up = clock_now() + SETTLE_TIME;;) {
        while (take_turn(drain, true))
            give_up = clock_now() + SETTLE_TIME;
        collect_counts(drain);
        struct summary summary;
        drain_summarize(drain, &summary);
        if (summary.hits == summary.delivered + summary.lost + summary.skipped ||
            clock_now() > give_up)
            break;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    queue_close(drain->setup.queue);
    return NULL;
}

static void preload_tables(struct drain *drain)
{
    const struct targets *targets = drain->setup.targets;
    if (!drain->setup.programs->config.settings.walk_in_bpf)
        return;
    SCOPED(objects) struct objects needed = {0};
    VEC_EACH(site, &drain->setup.plan->sites)
        if ((*site)->object && (*site)->object->fd >= 0 &&
            (!needed.count || *VEC_LAST(&needed) != (*site)->object))
            VEC_PUSH(&needed, object_hold((*site)->object));
    if (targets->program)
        loader_closure(OWN_ROOT, targets->program, &needed);
    VEC_EACH(lookup, &targets->lookups)
        VEC_EACH(object, &lookup->mapped)
            if (targets->pids.count || targets->lookups.count == 1)
                VEC_PUSH(&needed, object_hold(*object));
    VEC_EACH(object, &needed)
        unwind_tables_request(drain->tables, files_adopt(drain->files, *object), clock_now());
    struct file *vdso = files_vdso(drain->files);
    if (vdso)
        unwind_tables_request(drain->tables, vdso, clock_now());
}

static struct error *watch(struct drain *drain, int fd, uint32_t events, uint64_t meaning)
{
    if (fd < 0 ||
        epoll_ctl(drain->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.u64 = meaning}}))
        return error_errno(errno, "cannot wait for events");
    return NULL;
}

static bool shows_tuples(const struct plan *plan)
{
    VEC_EACH(site, &plan->sites)
        if ((*site)->entry.flags & SITE_HAS_TUPLE)
            return true;
    return false;
}

static struct error *follow_processes(struct drain *drain)
{
    const struct drain_setup *setup = &drain->setup;
    VEC_EACH(pid, setup->pids) {
        int fd = (int)syscall(SYS_pidfd_open, (pid_t)*pid, 0);
        if (fd < 0 && errno == ESRCH)
            continue;
        VEC_PUSH(&drain->pidfds, fd);
        TRY(watch(drain, fd, EPOLLIN | EPOLLONESHOT, PROCESS_ENDED));
    }
    VEC_EACH(object, &setup->targets->files)
        files_adopt(drain->files, *object);
    VEC_EACH(pid, &setup->targets->members)
        cgroups_select_process(drain->cgroups, (uint32_t)*pid);
    TRY(process_events_start(setup->pids, !setup->targets->pids.count, drain->epoll,
                             &drain->events));
    SCOPED(vec) struct numbers everyone = {0};
    if (!setup->pids->count && !setup->targets->by_cgroup)
        proc_all_processes(&everyone);
    /* A packet without a socket belongs to the container that has its namespace. */
    if (shows_tuples(setup->plan))
        VEC_EACH(pid, &everyone)
            cgroups_select_process(drain->cgroups, (uint32_t)*pid);
    const struct numbers *running[] = {&everyone, &setup->targets->pids, &setup->targets->members};
    for (size_t i = 0; i < ARRAY_SIZE(running); i++)
        VEC_EACH(pid, running[i])
            if (*pid != (uint64_t)getpid())
                address_spaces_read(drain->spaces, (uint32_t)*pid, 0);
    offer_candidates(drain);
    return NULL;
}

struct error *drain_new(const struct drain_setup *setup, struct drain **result)
{
    struct drain *drain = *result = NEW(struct drain);
    const struct programs *programs = setup->programs;
    *drain = (struct drain){.setup = *setup,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .waker = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    TRY(watch(drain, drain->waker, EPOLLIN | EPOLLET, WOKEN));
    TRY(watch(drain, programs->maps[MAP_RING], EPOLLIN | EPOLLET, WOKEN));
    TRY(ring_map(programs->maps[MAP_RING], programs->config.settings.ring_size, &drain->ring));
    TRY(count_reader_map(programs, &drain->counts));
    TRY(unwind_tables_start(programs, &drain->tables));
    drain->files = files_new((struct files_hooks){identify_file, forget_file, drain});
    drain->spaces = address_spaces_new(drain->files, note_mapping, drain);
    drain->cgroups = cgroups_new(programs, setup->targets, setup->request->container);
    drain->stacks =
        stacks_new((struct stack_sources){setup->kernel, drain->files, drain->spaces, drain->tables,
                                          setup->request->max_stack, setup->request->counting});
    preload_tables(drain);
    return follow_processes(drain);
}

void drain_wait_for_tables(struct drain *drain)
{
    unwind_tables_wait(drain->tables, PRELOAD_TIME);
}

struct error *drain_start(struct drain *drain)
{
    drain->drained_until = clock_now();
    drain->setup.programs->control->running = true;
    struct error *failure = thread_start(&drain->thread, THREAD_DRAIN, run, drain);
    drain->started = !failure;
    return failure;
}

void drain_request_stop(struct drain *drain)
{
    drain->stop_requested = true;
    eventfd_write(drain->waker, 1);
}

void drain_free(struct drain *drain)
{
    if (!drain)
        return;
    drain_request_stop(drain);
    if (drain->started)
        pthread_join(drain->thread, NULL);
    unwind_tables_free(drain->tables);
    count_reader_unmap(&drain->counts);
    ring_unmap(&drain->ring);
    stacks_free(drain->stacks);
    cgroups_free(drain->cgroups);
    process_events_free(drain->events);
    address_spaces_free(drain->spaces);
    files_free(drain->files);
    VEC_EACH(fd, &drain->pidfds)
        fd_guard(fd);
    VEC_FREE(&drain->pidfds);
    VEC_FREE(&drain->candidates);
    text_guard(&drain->batch);
    fd_guard(&drain->epoll);
    fd_guard(&drain->waker);
    free(drain);
}

void drain_summarize(const struct drain *drain, struct summary *summary)
{
    /* Read first, so that hits is never the smaller. */
    *summary = (struct summary){.delivered = drain->delivered,
                                .unwound_in_bpf = drain->in_bpf,
                                .unwound_from_copy = drain->from_copy};
    struct probe_counters sum = {0};
    for (uint32_t probe = 0; probe < drain->setup.plan->names.count; probe++)
        programs_add_counters(drain->setup.programs, probe, &sum);
    summary->hits = sum.hits + drain->decided_here;
    summary->lost = sum.lost;
    summary->skipped = sum.skipped;
    summary->missed = sum.missed + drain->undecidable;
}

uint64_t drain_end_time(const struct drain *drain)
{
    return drain->end_time;
}

void drain_report_usage(const struct drain *drain)
{
    size_t tables, bytes;
    unwind_tables_usage(drain->tables, &tables, &bytes);
    notice(NOTICE_DETAIL,
           "%zu files, %zu processes, %zu unwind tables in %zu KiB, BPF maps in %" PRIu64 " KiB",
           files_count(drain->files), address_spaces_count(drain->spaces), tables, bytes >> 10,
           programs_map_memory(drain->setup.programs) >> 10);
}
