#include "cli/symbolize_target.h"

#include <signal.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "object/debug_search.h"
#include "object/debuginfod.h"

static void on_interrupt(int number)
{
    if (debuginfod_is_fetching()) {
        interrupt_request();
        return;
    }
    signal(number, SIG_DFL);
    raise(number);
}

struct error *symbolize_target_open(const char *path, struct symbolize_target *target)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    if (path && debug_options.vmlinux)
        return error_usage("-k goes with --kernel; for a file, use --debug-dir");
    if (path)
        return object_open(OWN_ROOT, path, &target->object);
    target->kernel = kernel_open();
    target->object = object_hold(kernel_object(target->kernel));
    return NULL;
}

void symbolize_target_guard(struct symbolize_target *target)
{
    object_release(target->object);
    kernel_close(target->kernel);
}
