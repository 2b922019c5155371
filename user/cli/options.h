/* The command line. One table in options.c says which command takes which option. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum command_id {
    COMMAND_TRACE,
    COMMAND_COUNT,
    COMMAND_RECORD,
    COMMAND_REPORT,
    COMMAND_LIST,
    COMMAND_SYMBOLIZE,
    COMMAND_DEBUGINFO,
    COMMAND_DOCTOR,
};

/* Strings are borrowed from argv, except in struct strings. NULL and 0 mean "not given".
 * -k, --debug-dir and --no-debuginfod go straight to debug_options. */
struct options {
    struct strings arguments; /* probes (with those of --probe-file), files or addresses */
    char **command;           /* after "--" */

    struct numbers pids;
    const char *comm, *cgroup, *container, *net, *netns;
    const char *probe; /* report --probe */
    uint64_t duration, max_hits, interval;

    const char *object; /* -x, -e */
    uint64_t max_probes;
    bool dry_run, lines, vars, kernel, count;

    bool user_stack, kernel_stack; /* both by default */
    uint64_t max_stack;            /* 256 by default, but 0 for report */
    bool no_inline, addresses, copy_only;

    double budget; /* a share; 0 for off, negative if not given */
    uint64_t max_rate, buffer;

    const char *format, *output;
    bool quiet, verbose, help;
};

MUST_CHECK struct error *options_parse(enum command_id command, char **arguments,
                                       struct options *options);
void options_guard(struct options *options);
/* Prints the options that a command takes. */
void options_print_help(enum command_id command);
