/* A .dwp package. The input is a program, SEPARATOR and the program's package. */
#include <assert.h>
#include <unistd.h>

#include "base/file.h"
#include "object/debug_search.h"
#include "symbol/units.h"

#define SEPARATOR "\nPACKAGE\n"
#define MAX_UNITS 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char folder[] = "/tmp/stacktap-dwp-XXXXXX";
static char *link_path;

static void remove_folder(void)
{
    unlink(link_path);
    rmdir(folder);
}

/* Packages are opened by name, so the only folder that is searched gets a link to this one. */
static void offer_package(int fd)
{
    if (!link_path) {
        if (!mkdtemp(folder))
            abort();
        link_path = xformat("%s/input.dwp", folder);
        VEC_PUSH(&debug_options.directories, xstrdup(folder));
        atexit(remove_folder);
    }
    SCOPED(heap) char *target = xformat("/proc/self/fd/%d", fd);
    unlink(link_path);
    if (symlink(target, link_path))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
    if (!end)
        return 0;
    const uint8_t *start = end + strlen(SEPARATOR);
    SCOPED(fd) int program = file_from_memory(data, (size_t)(end - data));
    SCOPED(fd) int package = file_from_memory(start, size - (size_t)(start - data));
    SCOPED(elf_file) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(program, "/input", &file)))
        return 0;
    offer_package(package);
    struct units *units = units_open(file, NULL, false);
    for (size_t i = 0; i < units_count(units) && i < MAX_UNITS; i++) {
        struct unit *unit = units_get(units, i);
        assert(unit_root(unit)->cu);
        VEC_EACH(row, &unit_lines(unit)->rows) {
            Dwarf_Die functions[MAX_INLINE_DEPTH];
            for (size_t depth = unit_functions_at(unit, row->address, functions); depth--;)
                die_symbol_name(&functions[depth]);
        }
    }
    units_close(units);
    return 0;
}
