#include "cli/symbolize.h"

#include <unistd.h>

#include "base/line_reader.h"
#include "base/parse.h"
#include "cli/symbolize_target.h"
#include "object/debug_search.h"
#include "output/json.h"
#include "output/text.h"

#define MAX_QUOTED 60

struct address_printer {
    const struct symbolize_target *target;
    struct outfile *file;
    struct view view;
    __typeof__(text_add_lookup) *print;
};

static struct error *check(const struct options *options)
{
    if (!options->request.default_object == !options->kernel)
        return error_hint(error_usage("give either -e FILE or --kernel"),
                          "-e takes a file's link-time addresses, and --kernel run-time ones");
    if (options->format && strcmp(options->format, "text") != 0 &&
        strcmp(options->format, "json") != 0)
        return error_usage("-f: '%s' is not one of text|json", options->format);
    uint64_t address;
    VEC_EACH(argument, &options->arguments)
        if (!parse_hex(*argument, &address))
            return error_usage("'%.*s' is not a hexadecimal address", MAX_QUOTED, *argument);
    return NULL;
}

/* The words are separated by blanks or commas. */
static struct error *print_addresses(const struct address_printer *printer, char *words)
{
    const struct symbolize_target *target = printer->target;
    for (const char *word; (word = strtok_r(words, " \t,", &words));) {
        uint64_t address;
        if (!parse_hex(word, &address))
            return error_new("'%.*s' is not a hexadecimal address", MAX_QUOTED, word);
        struct frame frame = {.object = target->object, .address = address, .exact = true};
        SCOPED(object) struct object *located = NULL;
        if (target->kernel) {
            struct kernel_location location = kernel_locate(target->kernel, address);
            frame.object = located = location.object;
            frame.address = location.address;
            frame.runtime_address = address;
        }
        printer->print(&printer->file->buffer, &printer->view, address, &frame);
    }
    return NULL;
}

/* Answers before it waits, so that a program can ask one address at a time through pipes. */
static struct error *print_input(const struct address_printer *printer)
{
    SCOPED(line_reader) struct line_reader reader = {.fd = STDIN_FILENO};
    for (char *line; outfile_spill(printer->file);) {
        if (line_reader_is_drained(&reader))
            TRY(outfile_flush(printer->file));
        TRY(error_context(line_reader_next(&reader, &line), "standard input"));
        if (!line)
            break;
        TRY(error_context(print_addresses(printer, line), "line %u of standard input",
                          reader.number));
    }
    return NULL;
}

struct error *symbolize_command(const struct options *options, int *status)
{
    (void)status;
    SCOPED(symbolize_target) struct symbolize_target target = {0};
    SCOPED(outfile) struct outfile *file = NULL;
    TRY(check(options));
    TRY(symbolize_target_open(options->request.default_object, &target));
    if (target.kernel)
        TRY(debug_check_vmlinux(target.object));
    if (target.kernel && kernel_hides_addresses(target.kernel))
        return error_hint(error_new("the kernel hides its addresses"),
                          "run as root with kernel.kptr_restrict below 2, or give link-time "
                          "addresses with -e VMLINUX");
    TRY(outfile_open(NULL, &file));
    bool json = options->format && !strcmp(options->format, "json");
    struct address_printer printer = {
        .target = &target,
        .file = file,
        .view = {.no_inline = options->no_inline, .addresses = options->addresses},
        .print = json ? json_add_lookup : text_add_lookup};
    VEC_EACH(argument, &options->arguments)
        TRY(print_addresses(&printer, *argument));
    SCOPED(error) struct error *error = options->arguments.count ? NULL : print_input(&printer);
    TRY(outfile_flush(file));
    return TAKE(error);
}
