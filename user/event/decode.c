#include "event/decode.h"

#include <arpa/inet.h>
#include <sys/param.h>

#include "abi.h"
#include "event/value.h"

#define MAX_ERRNO 4095

struct decoder {
    struct span raw;
    address_namer *namer;
    void *context;
};

/* Gives the slot's status, and a cursor at its data. */
static uint64_t open_slot(struct span raw, uint32_t slot, uint32_t size, struct cursor *data)
{
    struct cursor area = cursor_over(raw, HOST_BIG_ENDIAN);
    cursor_seek(&area, slot);
    uint64_t status = cursor_uint(&area, 8);
    *data = cursor_split(&area, size);
    return area.failed ? VALUE_UNAVAILABLE : status;
}

static bool read_number(struct span raw, uint32_t slot, uint64_t *number)
{
    struct cursor data;
    bool known = open_slot(raw, slot, 8, &data) == VALUE_OK;
    *number = cursor_uint(&data, 8);
    return known;
}

static void add_number(struct text *values, const char *key, enum value_kind kind, uint64_t number)
{
    value_append(values, key, kind, number, "", 0);
}

static void add_word(struct text *values, const char *key, enum value_kind kind, const char *word)
{
    value_append(values, key, kind, 0, word, strlen(word));
}

/* The kernel's internal errno values start at 512. */
static const char *errno_name(uint64_t number)
{
    static const char *const internal[] = {
        "ERESTARTSYS",           "ERESTARTNOINTR", "ERESTARTNOHAND",  "ENOIOCTLCMD",
        "ERESTART_RESTARTBLOCK", "EPROBE_DEFER",   [12] = "ENOTSUPP", [17] = "EIOCBQUEUED"};
    if (number - 512 < ARRAY_SIZE(internal))
        return internal[number - 512];
    return number && number <= MAX_ERRNO ? strerrorname_np((int)number) : NULL;
}

static void add_flags(struct text *group, uint8_t flags)
{
    static const char *const names[] = {"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"};
    SCOPED(text) struct text list = {0};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (flags >> i & 1)
            text_add_listed(&list, "|", names[i]);
    if (flags)
        add_word(group, "flags", KIND_WORD, text_string(&list));
}

static void add_endpoints(struct text *group, const struct net_tuple *tuple)
{
    static const char *const protocols[] = {
        [IPPROTO_ICMP] = "icmp",    [IPPROTO_IGMP] = "igmp", [IPPROTO_TCP] = "tcp",
        [IPPROTO_UDP] = "udp",      [IPPROTO_GRE] = "gre",   [IPPROTO_ESP] = "esp",
        [IPPROTO_ICMPV6] = "icmp6", [IPPROTO_SCTP] = "sctp", [IPPROTO_UDPLITE] = "udplite",
        [IPPROTO_RAW] = "raw"};
    if (tuple->version != 4 && tuple->version != 6)
        return;
    if (protocols[tuple->protocol])
        add_word(group, "protocol", KIND_WORD, protocols[tuple->protocol]);
    else
        add_number(group, "protocol", KIND_UNSIGNED, tuple->protocol);
    bool has_ports = tuple->protocol == IPPROTO_TCP || tuple->protocol == IPPROTO_UDP ||
                     tuple->source_port || tuple->destination_port;
    int family = tuple->version == 4 ? AF_INET : AF_INET6;
    char address[INET6_ADDRSTRLEN];
    add_word(group, "saddr", KIND_WORD, inet_ntop(family, tuple->source, address, sizeof(address)));
    if (has_ports)
        add_number(group, "sport", KIND_UNSIGNED, tuple->source_port);
    add_word(group, "daddr", KIND_WORD,
             inet_ntop(family, tuple->destination, address, sizeof(address)));
    if (has_ports)
        add_number(group, "dport", KIND_UNSIGNED, tuple->destination_port);
}

static void add_tuple(struct text *values, const struct field *field, struct span bytes)
{
    static const char *const states[] = {
        NULL,    "ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2",   "TIME_WAIT",
        "CLOSE", "CLOSE_WAIT",  "LAST_ACK", "LISTEN",   "CLOSING",   "NEW_SYN_RECV"};
    struct net_tuple tuple;
    memcpy(&tuple, bytes.data, sizeof(tuple));
    if (!tuple.id) {
        add_number(values, field->key, KIND_HEX, 0);
        return;
    }
    SCOPED(text) struct text group = {0};
    bool is_packet = field->format == FIELD_PACKET;
    if (is_packet)
        add_number(&group, "id", KIND_HEX, tuple.id);
    if (is_packet && *tuple.device)
        value_append(&group, "dev", KIND_WORD, 0, tuple.device,
                     strnlen(tuple.device, sizeof(tuple.device)));
    if (is_packet && tuple.netns)
        add_number(&group, "netns", KIND_UNSIGNED, tuple.netns);
    add_endpoints(&group, &tuple);
    if (is_packet) {
        add_flags(&group, tuple.tcp_flags);
        add_number(&group, "len", KIND_UNSIGNED, tuple.length);
    }
    if (!is_packet && tuple.state && tuple.state < ARRAY_SIZE(states))
        add_word(&group, "state", KIND_WORD, states[tuple.state]);
    if (!is_packet && tuple.netns)
        add_number(&group, "netns", KIND_UNSIGNED, tuple.netns);
    value_append(values, field->key, is_packet ? KIND_PACKET : KIND_SOCKET, 0, text_string(&group),
                 group.length);
}

static void add_string(const struct decoder *decoder, struct text *values,
                       const struct field *field)
{
    struct cursor data;
    uint64_t status = open_slot(decoder->raw, field->slot, field->size, &data), extra = 0;
    bool has_extra =
        field->format != FIELD_ARRAY_STRING && read_number(decoder->raw, field->extra, &extra);
    bool counted = field->format == FIELD_COUNTED_STRING;
    if (counted && !has_extra)
        status = open_slot(decoder->raw, field->extra, 8, &data);
    if (has_extra && counted && !extra) {
        add_word(values, field->key, KIND_STRING, "");
    } else if (has_extra && !counted && extra) {
        add_number(values, field->key, KIND_HEX, 0);
    } else if (status != VALUE_OK) {
        add_word(values, field->key, KIND_MISSING, status_name(status));
    } else {
        size_t length = strnlen((const char *)data.span.data, data.span.size);
        bool cut = counted ? extra > length : length >= MAX_STRING - 1;
        value_append(values, field->key, KIND_STRING, cut, data.span.data,
                     counted ? MIN(length, extra) : length);
    }
}

static uint64_t widen_float(uint64_t bits, uint32_t size)
{
    if (size == sizeof(float)) {
        uint32_t narrow = (uint32_t)bits;
        float single;
        memcpy(&single, &narrow, sizeof(single));
        double wide = single;
        memcpy(&bits, &wide, sizeof(bits));
    }
    return bits;
}

/* Returns false if the number has no name. */
static bool add_named(const struct decoder *decoder, struct text *values, const struct field *field,
                      uint64_t number)
{
    VEC_EACH(name, &field->names) {
        if (name->number == number) {
            add_word(values, field->key, KIND_WORD, name->name);
            return true;
        }
    }
    bool may_be_errno = field->format == FIELD_ERRNO || field->format == FIELD_ERROR_POINTER;
    const char *error = may_be_errno ? errno_name(-number) : NULL;
    if (!error && field->names_positive)
        error = errno_name(number);
    if (error) {
        value_append(values, field->key, KIND_ERRNO, number, error, strlen(error));
        return true;
    }
    SCOPED(text) struct text name = {0};
    if (field->format != FIELD_SYMBOL || !number || !decoder->namer ||
        !decoder->namer(decoder->context, number, field->user, &name))
        return false;
    add_word(values, field->key, KIND_WORD, text_string(&name));
    return true;
}

static void add_slot(const struct decoder *decoder, struct text *values, const struct field *field)
{
    static const enum value_kind kinds[] = {
        [FIELD_UNSIGNED] = KIND_UNSIGNED, [FIELD_SIGNED] = KIND_SIGNED,
        [FIELD_HEX] = KIND_HEX,           [FIELD_BOOLEAN] = KIND_BOOLEAN,
        [FIELD_FLOAT] = KIND_FLOAT,       [FIELD_DURATION] = KIND_DURATION,
        [FIELD_BUCKET] = KIND_BUCKET,     [FIELD_ENUM] = KIND_SIGNED,
        [FIELD_ERRNO] = KIND_SIGNED,      [FIELD_ERROR_POINTER] = KIND_HEX,
        [FIELD_SYMBOL] = KIND_HEX};
    bool is_tuple = field->format == FIELD_SOCKET || field->format == FIELD_PACKET;
    struct cursor data;
    uint64_t status =
        open_slot(decoder->raw, field->slot, is_tuple ? sizeof(struct net_tuple) : 8, &data);
    uint64_t number = cursor_uint(&data, 8);
    if (status != VALUE_OK)
        add_word(values, field->key, KIND_MISSING, status_name(status));
    else if (is_tuple)
        add_tuple(values, field, data.span);
    else if (field->format == FIELD_FLOAT)
        add_number(values, field->key, KIND_FLOAT, widen_float(number, field->size));
    else if (!add_named(decoder, values, field, number))
        add_number(values, field->key, kinds[field->format], number);
}

static void add_fields(const struct decoder *decoder, struct text *values,
                       const struct field *field, size_t count)
{
    for (const struct field *end = field + count; field < end; field += 1 + field->descendants) {
        SCOPED(text) struct text group = {0};
        switch (field->format) {
        case FIELD_GROUP:
        case FIELD_LIST:
            add_fields(decoder, &group, field + 1, field->descendants);
            value_append(values, field->key, field->format == FIELD_LIST ? KIND_LIST : KIND_GROUP,
                         0, text_string(&group), group.length);
            break;
        case FIELD_FIXED:
        case FIELD_MISSING:
            add_word(values, field->key, field->format == FIELD_FIXED ? KIND_WORD : KIND_MISSING,
                     field->text);
            break;
        case FIELD_STRING:
        case FIELD_COUNTED_STRING:
        case FIELD_ARRAY_STRING:
            add_string(decoder, values, field);
            break;
        default:
            add_slot(decoder, values, field);
        }
    }
}

void values_decode(const struct value_layout *layout, struct span raw, address_namer *namer,
                   void *context, struct text *values)
{
    if (layout && layout->fields.count)
        add_fields(&(struct decoder){raw, namer, context}, values, layout->fields.items,
                   layout->fields.count);
}

void values_user_addresses(const struct value_layout *layout, struct span raw,
                           struct numbers *addresses)
{
    uint64_t address;
    if (!layout)
        return;
    VEC_EACH(field, &layout->fields)
        if (field->format == FIELD_SYMBOL && field->user &&
            read_number(raw, field->slot, &address) && address)
            VEC_PUSH(addresses, address);
}
