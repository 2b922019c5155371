#include <inttypes.h>

#include "base/escape.h"
#include "cli/commands.h"
#include "cli/symbolize_target.h"
#include "object/debug_search.h"
#include "object/packages.h"
#include "symbol/symbolizer.h"

static PRINTF(2, 3) void print_row(const char *label, const char *format, ...)
{
    SCOPED(text) struct text value = {0}, safe = {0};
    TEXT_ADD_VARIADIC(&value, format);
    escape_string(&safe, text_string(&value));
    printf("%-12s %s\n", label, text_string(&safe));
}

static void print_identity(const struct subject *subject)
{
    const struct object *object = subject->object;
    if (subject->kernel)
        print_row("kernel:", "%s", object->release);
    else
        print_row("file:", "%s", object->path);
    print_row("build-id:", "%s", *object->build_id.hex ? object->build_id.hex : "none");
}

static void print_slide(const struct subject *subject, struct image *image)
{
    if (kernel_hides_addresses(subject->kernel))
        print_row("slide:", "hidden by kernel.kptr_restrict, or for lack of privilege");
    else
        print_row("slide:", "0x%" PRIx64, subject->object->slide - image_file_address(image, 0));
}

static void offer(struct text *sources, const struct elf_file *file, const char *section,
                  const char *name)
{
    if (file && elf_has_contents(file, section) && !strstr(text_string(sources), name))
        text_add_listed(sources, ", ", name);
}

static void print_sources(const struct subject *subject, struct image *image)
{
    const struct elf_file *program = image_program(image), *debug = image_debug_file(image);
    SCOPED(text) struct text sources = {0};
    offer(&sources, debug, ".debug_info", "DWARF");
    if (image_go_table(image))
        text_add_listed(&sources, ", ", "Go's function table");
    offer(&sources, debug, ".symtab", ".symtab");
    offer(&sources, program, ".symtab", ".symtab");
    offer(&sources, program, ".gnu_debugdata", "MiniDebugInfo");
    offer(&sources, program, ".dynsym", ".dynsym");
    if (subject->kernel && !debug)
        text_add(&sources, "kallsyms");
    print_row("names from:", "%s", sources.length ? text_string(&sources) : "nowhere");
}

static void print_choice(struct image *image)
{
    const struct elf_file *debug = image_debug_file(image);
    struct elf_file *shared;
    const char *shared_name = image_shared_file(image, &shared);
    if (debug)
        print_row("debug file:", "%s%s", debug->path,
                  debug == image_program(image) ? " (the file itself)" : "");
    else
        print_row("debug file:", "none");
    if (shared_name)
        print_row("dwz file:", "%s%s", shared ? shared->path : shared_name,
                  shared ? "" : " (missing)");
}

struct error *debuginfo_command(const struct options *options, int *status)
{
    (void)status;
    if (options->arguments.count != !options->kernel)
        return error_usage("give either one FILE or --kernel");
    SCOPED(subject) struct subject subject = {0};
    TRY(subject_open(options->kernel ? NULL : options->arguments.items[0], &subject));
    if (subject.kernel)
        TRY(debug_check_vmlinux(subject.object));
    struct image *image = image_of(subject.object);
    const struct elf_file *program = image_program(image), *debug = image_debug_file(image);

    print_identity(&subject);
    if (subject.kernel)
        print_slide(&subject, image);
    print_choice(image);
    print_sources(&subject, image);
    VEC_EACH(candidate, image_passed_over(image))
        print_row("passed over:", "%s: %s", candidate->path, candidate->verdict);
    if (program && program->damaged)
        print_row("damaged:", "%s is truncated or corrupt", program->path);
    if ((!debug || !elf_has_contents(debug, ".debug_info")) && !image_go_table(image)) {
        SCOPED(heap) char *advice = package_advice(subject.object);
        print_row("to get one:", "%s", advice);
    }
    return NULL;
}
