/* A value is its key (counted), its kind (a byte), its number (LEB128) and its bytes (counted). */
#include "event/value.h"

void value_append(struct text *values, const char *key, enum value_kind kind, uint64_t number,
                  const void *bytes, size_t size)
{
    text_add_counted(values, key, strlen(key));
    text_add_char(values, (char)kind);
    text_add_uleb(values, number);
    text_add_counted(values, bytes, size);
}

bool value_next(struct cursor *values, struct value *value)
{
    if (!cursor_left(values))
        return false;
    value->key = cursor_counted(values);
    uint8_t kind = cursor_u8(values);
    value->number = cursor_uleb(values);
    value->bytes = cursor_counted(values);
    if (kind < VALUE_KINDS)
        value->kind = kind;
    else
        cursor_fail(values);
    return !values->failed;
}

bool value_find(struct span values, const char *key, struct value *value)
{
    for (struct cursor cursor = cursor_over(values, false); value_next(&cursor, value);)
        if (value_has_key(value, key))
            return true;
    return false;
}

static bool are_valid(struct span values, unsigned depth)
{
    struct cursor cursor = cursor_over(values, false);
    for (struct value value; value_next(&cursor, &value);)
        if (value_is_group(&value) &&
            (depth > MAX_VALUE_DEPTH || !are_valid(value.bytes, depth + 1)))
            return false;
    return !cursor.failed;
}

bool values_are_valid(struct span values)
{
    return are_valid(values, 0);
}
