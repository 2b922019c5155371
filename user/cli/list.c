#include "cli/list.h"

#include "capture/target/targets.h"
#include "object/debug_search.h"
#include "output/listing.h"
#include "probe/syntax/parse.h"

/* A path stands for all its functions, and a source file for all its lines. */
static char *complete_pattern(const char *pattern, const struct options *options)
{
    const char *last = strrchr(pattern, ':') ? strrchr(pattern, ':') + 1 : pattern;
    if (options->lines && !strchr(last, '@') && probe_is_source_file(last))
        return xformat("%s:1", pattern);
    bool is_path = last == pattern && !options->request.default_object && strchr(pattern, '/') &&
                   !strchr(pattern, '@');
    return xformat("%s%s", pattern, is_path ? ":*" : *last ? "" : "*");
}

struct error *list_command(const struct options *options, int *status)
{
    *status = 0;
    if (options->lines && options->vars)
        return error_usage("give --lines or --vars, not both");
    enum listing_mode mode = options->lines  ? LISTING_LINES
                             : options->vars ? LISTING_VARIABLES
                                             : LISTING_MATCHES;
    if (!options->arguments.count && (!options->request.default_object || mode != LISTING_MATCHES))
        return error_usage("list needs a pattern, such as 'tcp_*', 'libc:inet_*' or 't:skb:*'");
    SCOPED(kernel) struct kernel *kernel = kernel_open();
    SCOPED(targets) struct targets targets = {0};
    TRY(targets_find(&options->request, &targets));
    struct plan_options plan = targets_plan_options(&targets, &options->request, kernel);
    plan.open_ended = false;
    if (debug_options.vmlinux)
        TRY(debug_check_vmlinux(kernel_object(kernel)));
    for (size_t i = 0; i < (options->arguments.count ?: 1); i++) {
        SCOPED(heap)
        char *pattern =
            complete_pattern(options->arguments.count ? options->arguments.items[i] : "", options);
        SCOPED(text) struct text out = {0};
        TRY(listing_format(pattern, mode, &plan, &out));
        fputs(text_string(&out), stdout);
    }
    return NULL;
}
