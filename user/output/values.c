#include "output/values.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"

static void add_bytes(struct text *out, struct span bytes)
{
    escape_plain(out, (const char *)bytes.data, bytes.size, "");
}

/* With the fewest digits that give the same number back. */
static void add_double(struct text *out, double number)
{
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof(digits), "%.*g", precision, number);
        if (strtod(digits, NULL) == number)
            break;
    }
    text_add(out, digits);
}

static void add_member(struct text *out, const struct value *value)
{
    if (value->key.size) {
        add_bytes(out, value->key);
        text_add_char(out, '=');
    }
    value_add_text(out, value);
}

static void add_group(struct text *out, const struct value *group)
{
    bool list = group->kind == KIND_LIST;
    text_add_char(out, list ? '[' : '{');
    struct cursor members = cursor_over(group->bytes, false);
    const char *separator = "";
    for (struct value member; value_next(&members, &member); separator = ", ") {
        text_add(out, separator);
        add_member(out, &member);
    }
    text_add_char(out, list ? ']' : '}');
}

static void add_bare(struct text *out, const struct value *value)
{
    if (value->kind == KIND_STRING)
        add_bytes(out, value->bytes);
    else
        value_add_text(out, value);
}

static void add_endpoint(struct text *out, struct span tuple, const struct value *address,
                         const char *port_key)
{
    struct value port;
    bool has_port = value_find(tuple, port_key, &port);
    bool bracketed = has_port && memchr(address->bytes.data, ':', address->bytes.size);
    text_add(out, bracketed ? "[" : "");
    add_bare(out, address);
    text_add(out, bracketed ? "]" : "");
    if (has_port) {
        text_add_char(out, ':');
        add_bare(out, &port);
    }
}

/* "{tcp 10.0.0.1:80 > 10.0.0.2:4000 state=ESTABLISHED}" */
static void add_net_tuple(struct text *out, const struct value *tuple)
{
    static const char *const in_front[] = {"protocol", "saddr", "sport", "daddr", "dport"};
    struct value source, destination, member;
    if (!value_find(tuple->bytes, "saddr", &source) ||
        !value_find(tuple->bytes, "daddr", &destination)) {
        add_group(out, tuple);
        return;
    }
    text_add_char(out, '{');
    if (value_find(tuple->bytes, "protocol", &member)) {
        add_bare(out, &member);
        text_add_char(out, ' ');
    }
    add_endpoint(out, tuple->bytes, &source, "sport");
    text_add(out, " > ");
    add_endpoint(out, tuple->bytes, &destination, "dport");
    for (struct cursor members = cursor_over(tuple->bytes, false); value_next(&members, &member);) {
        bool shown = false;
        for (size_t i = 0; i < ARRAY_SIZE(in_front); i++)
            shown |= value_has_key(&member, in_front[i]);
        if (!shown) {
            text_add_char(out, ' ');
            add_member(out, &member);
        }
    }
    text_add_char(out, '}');
}

static uint64_t bucket_end(uint64_t start)
{
    if (start > UINT64_MAX / 2)
        return UINT64_MAX;
    return start ? start * 2 : 1;
}

void value_add_text(struct text *out, const struct value *value)
{
    switch (value->kind) {
    case KIND_UNSIGNED:
        text_add_decimal(out, value->number);
        break;
    case KIND_SIGNED:
        text_printf(out, "%" PRId64, (int64_t)value->number);
        break;
    case KIND_HEX:
        text_add_address(out, value->number);
        break;
    case KIND_BOOLEAN:
        text_add(out, value->number ? "true" : "false");
        break;
    case KIND_FLOAT:
        add_double(out, value_double(value));
        break;
    case KIND_DURATION:
        text_add_duration(out, value->number);
        break;
    case KIND_BUCKET:
        text_add_duration(out, value->number);
        text_add(out, "..");
        text_add_duration(out, bucket_end(value->number));
        break;
    case KIND_STRING:
        escape_quoted(out, (const char *)value->bytes.data, value->bytes.size);
        text_add(out, value->number ? "..." : "");
        break;
    case KIND_WORD:
        add_bytes(out, value->bytes);
        break;
    case KIND_ERRNO:
        text_printf(out, "%" PRId64 "(", (int64_t)value->number);
        add_bytes(out, value->bytes);
        text_add_char(out, ')');
        break;
    case KIND_MISSING:
        text_add_char(out, '<');
        add_bytes(out, value->bytes);
        text_add_char(out, '>');
        break;
    case KIND_SOCKET:
    case KIND_PACKET:
        add_net_tuple(out, value);
        break;
    default:
        add_group(out, value);
    }
}

void values_add_text(struct text *out, struct span values)
{
    struct cursor cursor = cursor_over(values, false);
    for (struct value value; value_next(&cursor, &value);) {
        text_add_char(out, ' ');
        add_member(out, &value);
    }
}
