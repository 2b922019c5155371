#include "capture/capture.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "capture/attach/manager.h"
#include "capture/attach/tracefs_events.h"
#include "capture/collect/deliver.h"
#include "capture/load/config.h"
#include "capture/load/features.h"
#include "capture/load/selection.h"
#include "capture/target/command.h"
#include "object/debug_search.h"
#include "process/output_consumers.h"

struct capture {
    const struct request *request;
    struct targets targets;
    struct command command;
    struct numbers pids; /* of -p, or the command's */
    struct kernel *kernel;
    struct plan *plan;
    struct programs *programs;
    struct site_table sites;
    int fork_link, exec_link;
    struct attachments *attachments;
    struct budget *budget;
    struct attach_manager *manager;
    struct queue *queue;
    struct drain *drain;
};

struct error *capture_plan(const struct request *request, bool dry, struct capture **result)
{
    struct capture *capture = *result = NEW(struct capture);
    *capture = (struct capture){.request = request, .fork_link = -1, .exec_link = -1};
    TRY(plan_check_syntax(request->probes, request->default_object));
    if (!dry)
        TRY(features_require_bpf());
    /* A command must get the limit that it would have had. */
    if (!request->command)
        file_raise_limit();
    TRY(targets_find(request, &capture->targets));
    VEC_EACH(pid, &capture->targets.pids)
        VEC_PUSH(&capture->pids, *pid);
    if (request->command && !dry) {
        TRY(command_fork(capture->targets.program, request->command, request->divert_output,
                         &capture->command));
        VEC_PUSH(&capture->pids, (uint64_t)capture->command.pid);
    }
    file_raise_limit();
    capture->kernel = kernel_open();
    if (debug_options.vmlinux)
        TRY(debug_check_vmlinux(kernel_object(capture->kernel)));
    struct plan_options options = targets_plan_options(&capture->targets, request, capture->kernel);
    return plan_make(request->probes, &options, &capture->plan);
}

const struct plan *capture_sites(const struct capture *capture)
{
    return capture->plan;
}

static struct error *follow(const struct programs *programs, enum program program,
                            const char *tracepoint, int *link)
{
    if (programs->fds[program] >= 0 &&
        (*link = bpf_raw_tracepoint_open(tracepoint, programs->fds[program])) < 0)
        return error_errno(errno, "cannot attach to the tracepoint %s", tracepoint);
    return NULL;
}

static struct error *select_processes(struct capture *capture)
{
    const struct programs *programs = capture->programs;
    SCOPED(vec) struct numbers readers = {0};
    if (!capture->pids.count)
        output_consumers(&readers);
    TRY(selection_add(programs, &readers, PROCESS_EXCLUDED));
    TRY(selection_add(programs, &capture->pids,
                      capture->command.pid ? PROCESS_BEFORE_EXEC : PROCESS_SELECTED));
    TRY(follow(programs, PROGRAM_FORK, "sched_process_fork", &capture->fork_link));
    return follow(programs, PROGRAM_EXEC, "sched_process_exec", &capture->exec_link);
}

static struct error *load(struct capture *capture)
{
    struct load_config config;
    TRY(load_config_decide(capture->request, &capture->targets, capture->plan, &config));
    TRY(programs_load(&config, &capture->programs));
    for (uint32_t i = 0; i < capture->plan->filter.count; i++)
        if (bpf_map_update_elem(capture->programs->maps[MAP_FILTER], &i,
                                &capture->plan->filter.items[i], BPF_ANY))
            return error_errno(errno, "cannot load the filter of --net");
    site_table_init(&capture->sites, capture->programs);
    return select_processes(capture);
}

struct error *capture_attach(struct capture *capture)
{
    const struct request *request = capture->request;
    struct plan *plan = capture->plan;
    TRY(load(capture));
    tracefs_events_remove_stale();
    capture->attachments = attachments_new(&capture->sites, request->budget > 0);
    TRY(attachments_add(capture->attachments, plan->sites.items, plan->sites.count));
    if (request->budget > 0)
        capture->budget = budget_new(request->budget, plan, &capture->sites, capture->attachments);
    capture->manager = attach_manager_new(plan, capture->attachments, capture->budget);
    capture->queue = queue_new();
    /* The drain's thread must not be the one to read kallsyms. */
    if (request->kernel_stack && (capture->programs->fds[PROGRAM_KPROBE] >= 0 ||
                                  capture->programs->fds[PROGRAM_TRACEPOINT] >= 0 ||
                                  capture->programs->fds[PROGRAM_PERF_EVENT] >= 0))
        kernel_hides_addresses(capture->kernel);
    struct drain_setup setup = {request,
                                &capture->targets,
                                capture->programs,
                                &capture->sites,
                                plan,
                                capture->kernel,
                                capture->queue,
                                &capture->pids,
                                attach_manager_offer_object,
                                attach_manager_note_fork,
                                attach_manager_note_alarm,
                                capture->manager};
    TRY(drain_new(&setup, &capture->drain));
    /* A probe costs from the moment that it is attached, so all else is made ready first. */
    drain_wait_for_tables(capture->drain);
    TRY(attachments_arm(capture->attachments, !capture->command.pid));
    attach_manager_catch_up(capture->manager);
    if (plan->sites.count && !attachments_count(capture->attachments))
        return error_new("the kernel refused every site");
    return NULL;
}

static struct error *start_command(struct capture *capture)
{
    bool watching = false;
    VEC_EACH(site, &capture->plan->sites)
        watching |= (*site)->kind == SITE_WATCH;
    TRY(command_release(&capture->command, watching));
    TRY(attachments_arm(capture->attachments, true));
    command_continue(&capture->command);
    return NULL;
}

static void summarize(struct capture *capture, uint64_t dropped, struct summary *summary)
{
    attach_manager_stop(capture->manager);
    drain_summarize(capture->drain, summary);
    summary->delivered -= dropped;
    /* With those dropped here, this takes in any hit whose program was still asleep at the end. */
    summary->lost = summary->hits - summary->delivered - summary->skipped;
    summary->missed +=
        programs_recursion_misses(capture->programs) + attachments_misses(capture->attachments);
    if (capture->budget)
        budget_summarize(capture->budget, drain_end_time(capture->drain), summary);
    uint64_t untracked = capture->programs->control->untracked;
    if (untracked)
        notice(NOTICE_WARNING,
               "%" PRIu64
               " processes were not traced: too many were alive at once; select them with --cgroup",
               untracked);
    drain_report_usage(capture->drain);
}

struct error *capture_run(struct capture *capture, struct sink *sink,
                          void (*announce)(size_t sites), struct summary *summary)
{
    TRY(drain_start(capture->drain));
    announce(attachments_count(capture->attachments));
    if (capture->command.pid)
        TRY(start_command(capture));
    TRY(attach_manager_start(capture->manager));
    uint64_t dropped = 0;
    TRY(deliver_all(capture->queue, capture->drain, capture->kernel, sink, &dropped));
    summarize(capture, dropped, summary);
    return NULL;
}

void capture_stop(struct capture *capture)
{
    drain_request_stop(capture->drain);
}

int capture_finish(struct capture *capture)
{
    attach_manager_stop(capture->manager);
    drain_free(capture->drain);
    attach_manager_free(capture->manager);
    queue_free(capture->queue);
    budget_free(capture->budget);
    attachments_free(capture->attachments);
    int status = command_finish(&capture->command);
    fd_guard(&capture->fork_link);
    fd_guard(&capture->exec_link);
    site_table_guard(&capture->sites);
    programs_free(capture->programs);
    plan_free(capture->plan);
    kernel_close(capture->kernel);
    targets_guard(&capture->targets);
    VEC_FREE(&capture->pids);
    free(capture);
    return status;
}
