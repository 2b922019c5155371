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

struct error *subject_open(const char *path, struct subject *subject)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    if (path && debug_options.vmlinux)
        return error_usage("-k goes with --kernel; for a file, use --debug-dir");
    if (path)
        return object_open(OWN_ROOT, path, &subject->object);
    subject->kernel = kernel_open();
    subject->object = object_hold(kernel_object(subject->kernel));
    return NULL;
}

void subject_guard(struct subject *subject)
{
    object_release(subject->object);
    kernel_close(subject->kernel);
}
