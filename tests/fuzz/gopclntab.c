/* Go's function table. The input is the memory of a program at BASE, and starts with the table. */
#include <assert.h>

#include "symbol/go.h"

#define BASE 0x10000
#define MAX_FUNCTIONS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_function(const struct go_table *table, const struct go_function *function,
                          size_t size)
{
    assert(function->start < function->end);
    struct go_sizes sizes = go_sizes_of(table, function);
    for (int i = 0; i < 8 && go_sizes_next(&sizes); i++) {
        struct source_frame frames[8];
        size_t count = go_frames_at(table, sizes.start, frames, ARRAY_SIZE(frames));
        assert(count <= ARRAY_SIZE(frames));
        for (size_t k = 0; k < count; k++)
            assert(strlen(frames[k].function ?: "") + strlen(frames[k].file ?: "") <= 2 * size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct segment segment = {BASE, 0, size, size, PF_R | PF_W};
    struct section section = {.name = ".gopclntab", .address = BASE};
    struct elf_file file = {.image = {data, size},
                            .word_size = 8,
                            .segments = {&segment, 1, 1},
                            .sections = {&section, 1, 1}};
    struct go_table *table = go_table_open(&file);
    struct go_function function;
    for (size_t i = 0; table && i < go_function_count(table) && i < MAX_FUNCTIONS; i++)
        if (go_function_get(table, i, &function))
            read_function(table, &function, size);
    go_table_close(table);
    return 0;
}
