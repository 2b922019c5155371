/* What the unwinder's tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/file.h"
#include "unwind/table.h"

static inline struct object *open_object(const char *path)
{
    struct object *object = NULL;
    struct error *error = object_open(OWN_ROOT, path, &object);
    if (error)
        fail_msg("%s", error->message);
    return object;
}

/* Searches as BPF does. */
static inline uint64_t search_table(const struct table *table, uint64_t offset)
{
    size_t number = 0;
    for (int level = 0; level < TABLE_LEVELS; level++) {
        assert_true(number < table->count);
        const struct table_page *page = &table->items[number];
        size_t row = 0;
        for (size_t step = 256; step; step /= 2)
            if (row + step < PAGE_ROWS && page->start[row + step] <= offset)
                row += step;
        assert_true(page->start[row] <= offset);
        if (RULE_KIND(page->rule[row]) != RULE_PAGE)
            return page->rule[row];
        number = (size_t)RULE_CFA(page->rule[row]);
    }
    fail_msg("the table is too deep");
    return RULE_MISS;
}
