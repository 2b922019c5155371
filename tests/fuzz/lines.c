/* A line program, in both byte orders. The same bytes serve as its string sections. */
#include <assert.h>

#include "symbol/lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {data, size};
    for (int big_endian = 0; big_endian < 2; big_endian++) {
        SCOPED(line_source)
        struct line_source source = {.programs = bytes,
                                     .strings = bytes,
                                     .line_strings = bytes,
                                     .big_endian = big_endian,
                                     .code_start = 1,
                                     .code_end = UINT64_MAX};
        SCOPED(line_table) struct line_table table = {0};
        line_table_read(&source, &(struct line_request){0, "/src", "a.c", true}, &table);
        VEC_EACH(row, &table.rows) {
            assert(row == table.rows.items || row[-1].address <= row->address);
            const struct line_row *found = line_table_at(&table, row->address);
            assert(!found || found->address == row->address);
        }
        assert(!table.rows.count || VEC_LAST(&table.rows)->ends_sequence);
    }
    return 0;
}
