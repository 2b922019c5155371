#include "probe/compile/strings.h"

#include <sys/param.h>

#include "base/glob.h"

static bool follow_path(struct typed_location *location, const char *path)
{
    SCOPED(heap) char *copy = xstrdup(path);
    struct member member;
    for (char *rest = copy, *name; (name = strtok_r(rest, ".", &rest));) {
        if (!type_find_member(location->type, name, &member))
            return false;
        location_enter_member(location, &member);
    }
    return type_is_scalar(location->type);
}

static bool find_counted_string(const struct typed_location *location, struct string_source *source)
{
    static const struct {
        const char *types, *data, *length;
    } kinds[] = {
        {"string", "str", "len"},
        {"&str", "data_ptr", "length"},
        {"basic_string<char,*", "_M_dataplus._M_p", "_M_string_length"},
        {"basic_string_view<char,*", "_M_str", "_M_len"},
    };
    struct typed_location whole = *location;
    if (whole.type->kind == TYPE_POINTER)
        location_dereference(&whole);
    for (size_t i = 0; whole.type->name && i < ARRAY_SIZE(kinds); i++) {
        if (!glob_matches(kinds[i].types, whole.type->name))
            continue;
        struct typed_location data = whole, length = whole;
        if (!follow_path(&data, kinds[i].data) || !follow_path(&length, kinds[i].length))
            continue;
        source->format = FIELD_COUNTED_STRING;
        source->address = location_value(&data);
        source->length = location_value(&length);
        return true;
    }
    return false;
}

bool string_source_of(const struct typed_location *location, enum cast_kind cast,
                      struct string_source *source)
{
    struct type *type = location->type;
    bool asked = cast == CAST_STRING || cast == CAST_USER_STRING;
    *source =
        (struct string_source){.format = FIELD_STRING,
                               .room = MAX_STRING,
                               .user = location->user || type->to_user || cast == CAST_USER_STRING};
    if (find_counted_string(location, source))
        return true;
    if (type->kind == TYPE_ARRAY && (asked || type_target(type)->is_char)) {
        source->format = FIELD_ARRAY_STRING;
        /* An array of one at the end of a structure goes on beyond it. */
        source->room = type->size > 1 ? (uint32_t)MIN(type->size + 1, MAX_STRING) : MAX_STRING;
        location_address(location, &source->address);
        return true;
    }
    source->address = location_value(location);
    if (type->kind == TYPE_POINTER)
        return asked || type_target(type)->is_char;
    return asked && type->kind == TYPE_INTEGER && type->size == 8;
}
