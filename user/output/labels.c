/* Values, containers and the summary as people read them. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "event/value.h"
#include "output/format.h"

#define SHORT_ID_LENGTH 12

void text_add_address(struct text *out, uint64_t address)
{
    size_t digits = address ? (size_t)(67 - __builtin_clzll(address)) / 4 : 1;
    char *at = text_reserve(out, 2 + digits);
    at[0] = '0';
    at[1] = 'x';
    for (size_t i = digits; i--; address >>= 4)
        at[2 + i] = "0123456789abcdef"[address & 15];
    out->length += 2 + digits;
}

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

static void add_endpoint(struct text *out, struct span flow, const struct value *address,
                         const char *port_key)
{
    struct value port;
    bool has_port = value_find(flow, port_key, &port);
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
static void add_flow(struct text *out, const struct value *flow)
{
    static const char *const in_front[] = {"protocol", "saddr", "sport", "daddr", "dport"};
    struct value source, destination, member;
    if (!value_find(flow->bytes, "saddr", &source) ||
        !value_find(flow->bytes, "daddr", &destination)) {
        add_group(out, flow);
        return;
    }
    text_add_char(out, '{');
    if (value_find(flow->bytes, "protocol", &member)) {
        add_bare(out, &member);
        text_add_char(out, ' ');
    }
    add_endpoint(out, flow->bytes, &source, "sport");
    text_add(out, " > ");
    add_endpoint(out, flow->bytes, &destination, "dport");
    for (struct cursor members = cursor_over(flow->bytes, false); value_next(&members, &member);) {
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
        add_flow(out, value);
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

void container_add_text(struct text *out, const struct container_label *container)
{
    if (container->pod) {
        escape_string(out, container->pod);
        text_add_char(out, '/');
    }
    if (container->name)
        escape_string(out, container->name);
    else if (container->id)
        escape_plain(out, container->id, strnlen(container->id, SHORT_ID_LENGTH), "");
}

void summary_add_text(struct text *out, const struct summary *summary, const char *separator)
{
    text_printf(out, "%" PRIu64 " hit%s: %" PRIu64 " delivered, %" PRIu64 " lost", summary->hits,
                summary->hits == 1 ? "" : "s", summary->delivered, summary->lost);
    if (summary->skipped)
        text_printf(out, ", %" PRIu64 " skipped", summary->skipped);
    if (summary->missed)
        text_printf(out, "; %" PRIu64 " more missed by the kernel", summary->missed);
    if (summary->unwound_in_bpf || summary->unwound_from_copy)
        text_printf(out, "; %" PRIu64 " unwound in BPF, %" PRIu64 " from a copy",
                    summary->unwound_in_bpf, summary->unwound_from_copy);
    for (size_t i = 0; i < summary->probe_count; i++) {
        const struct throttled_probe *probe = &summary->probes[i];
        if (probe->armed_share >= 1)
            continue;
        text_add(out, separator);
        escape_string(out, probe->probe);
        text_printf(out,
                    " was armed %.3g%% of the time to keep within --budget; "
                    "its counts are not scaled",
                    100 * probe->armed_share);
    }
}
