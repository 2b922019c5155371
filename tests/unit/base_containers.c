#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/cursor.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

/* Keys of both kinds, held in the entry and on the heap, against a plain array. */
static void map_agrees_with_an_array(void **state)
{
    (void)state;
    SCOPED(map) struct map map = {0};
    uint64_t model[512] = {0};
    unsigned seed = 1;
    for (uint64_t step = 1; step < 50000; step++) {
        uint64_t key[2] = {(uint64_t)rand_r(&seed) % ARRAY_SIZE(model), 7};
        size_t size = key[0] % 2 ? 8 : 16;
        const struct map_entry *entry = map_find(&map, key, size);
        assert_int_equal(entry ? entry->number : 0, model[key[0]]);
        if (entry)
            assert_memory_equal(map_key(entry), key, size);
        model[key[0]] = rand_r(&seed) % 2 ? step : 0;
        if (model[key[0]])
            map_entry(&map, key, size)->number = step;
        else
            map_remove(&map, key, size);
    }
    size_t expected = 0, seen = 0;
    for (size_t i = 0; i < ARRAY_SIZE(model); i++)
        expected += model[i] != 0;
    MAP_EACH(entry, &map)
        seen++;
    assert_int_equal(map.count, expected);
    assert_int_equal(seen, expected);
}

static bool is_odd(struct map_entry *entry, void *context)
{
    (void)context;
    return entry->number % 2;
}

static void sweep_keeps_the_rest_reachable(void **state)
{
    (void)state;
    SCOPED(map) struct map map = {0};
    for (uint64_t i = 0; i < 3000; i++)
        map_entry(&map, KEY(i))->number = i;
    map_sweep(&map, is_odd, NULL);
    assert_int_equal(map.count, 1500);
    for (uint64_t i = 0; i < 3000; i++)
        assert_int_equal(map_add(&map, KEY(i)), i % 2);
}

static void vectors_sort_and_search(void **state)
{
    (void)state;
    SCOPED(vec) struct numbers numbers = {0};
    assert_false(numbers_contain(&numbers, 0));
    for (uint64_t i = 0; i < 100; i++)
        VEC_PUSH(&numbers, (i * 7 % 10) << 60);
    numbers_sort_unique(&numbers);
    assert_int_equal(numbers.count, 10);
    for (uint64_t i = 0; i < 10; i++)
        assert_int_equal(numbers.items[i], i << 60);
    assert_true(numbers_contain(&numbers, UINT64_C(9) << 60));
    assert_false(numbers_contain(&numbers, 1));

    SCOPED(vec) VEC(struct { int start; }) ranges = {0};
    VEC_RESERVE(&ranges, 3);
    for (; ranges.count < 3; ranges.count++)
        ranges.items[ranges.count].start = ranges.count ? 20 : 10;
    assert_int_equal(VEC_UPPER_BOUND(&ranges, start, 9), 0);
    assert_int_equal(VEC_UPPER_BOUND(&ranges, start, 10), 1);
    assert_int_equal(VEC_UPPER_BOUND(&ranges, start, 20), 3);
}

static void cursor_reads_both_byte_orders(void **state)
{
    (void)state;
    const struct span bytes = {(const uint8_t *)"\x01\x02\x03\x04\xff\xfe", 6};
    struct cursor little = cursor_over(bytes, false), big = cursor_over(bytes, true);
    assert_int_equal(cursor_u32(&little), 0x04030201);
    assert_int_equal(cursor_u32(&big), 0x01020304);
    assert_int_equal(cursor_int(&little, 2), -257);
    assert_int_equal(cursor_int(&big, 2), -2);
    assert_false(little.failed || big.failed);
}

static void cursor_stays_failed(void **state)
{
    (void)state;
    const struct span bytes = {(const uint8_t *)"abc", 3};
    struct cursor cursor = cursor_over(bytes, false);
    assert_int_equal(cursor_u32(&cursor), 0);
    cursor_seek(&cursor, 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.failed);

    cursor = cursor_over(bytes, false);
    assert_string_equal(cursor_string(&cursor), "");
    assert_true(cursor.failed);

    cursor = cursor_over(bytes, false);
    cursor_u8(&cursor);
    assert_true(cursor_split(&cursor, UINT64_MAX).failed);
    assert_null(span_string(bytes, UINT64_MAX));
}

static void leb128_round_trips(void **state)
{
    (void)state;
    static const int64_t numbers[] = {0, 63, 64, -64, -65, 127, 128, -1, INT64_MAX, INT64_MIN};
    SCOPED(text) struct text text = {0};
    text_add_uleb(&text, 12857);
    text_add_sleb(&text, -129);
    assert_memory_equal(text.data, "\xb9\x64\xff\x7e", 4); /* the DWARF standard's examples */
    text.length = 0;
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        text_add_uleb(&text, (uint64_t)numbers[i]);
        text_add_sleb(&text, numbers[i]);
    }
    struct cursor cursor = cursor_over((struct span){(uint8_t *)text.data, text.length}, false);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        assert_int_equal(cursor_uleb(&cursor), numbers[i]);
        assert_int_equal(cursor_sleb(&cursor), numbers[i]);
    }
    assert_false(cursor.failed);
    assert_int_equal(cursor_left(&cursor), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(sweep_keeps_the_rest_reachable),
        cmocka_unit_test(vectors_sort_and_search),
        cmocka_unit_test(cursor_reads_both_byte_orders),
        cmocka_unit_test(cursor_stays_failed),
        cmocka_unit_test(leb128_round_trips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
