#include "capture/attach/task_hooks.h"

#include <bpf/bpf.h>
#include <errno.h>

static struct error *attach(struct task_hooks *hooks, int program, const char *tracepoint)
{
    if (program < 0)
        return NULL;
    int link = bpf_raw_tracepoint_open(tracepoint, program);
    if (link < 0)
        return error_errno(errno, "cannot attach to the tracepoint %s", tracepoint);
    VEC_PUSH(&hooks->links, link);
    return NULL;
}

struct error *task_hooks_attach(const struct programs *programs, struct task_hooks *hooks)
{
    TRY(attach(hooks, programs->fds[PROGRAM_FORK], "sched_process_fork"));
    return attach(hooks, programs->fds[PROGRAM_EXEC], "sched_process_exec");
}

void task_hooks_guard(struct task_hooks *hooks)
{
    VEC_EACH(link, &hooks->links)
        fd_guard(link);
    VEC_FREE(&hooks->links);
}
