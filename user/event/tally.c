#include "event/tally.h"

#include "symbol/symbolizer.h"

#define MAX_CACHED_SERIALS 16384

struct distinct_stack {
    struct stack *stack;
    bool has_runtime_addresses;
};

struct row {
    struct event event;
    struct distinct_stack *kernel, *user;
    char key[]; /* the event's strings and values point into this */
};

static void add_string(struct text *key, const char *string)
{
    text_add_char(key, string != NULL);
    if (string)
        text_append(key, string, strlen(string) + 1);
}

static const char *next_string(struct cursor *key)
{
    return cursor_u8(key) ? cursor_string(key) : NULL;
}

/* Only a build-id shows that two objects hold the same code. */
static uint64_t object_number(struct tally *tally, const struct object *object)
{
    if (!object)
        return 0;
    SCOPED(text) struct text key = {0};
    text_add_uleb(&key, *object->build_id.hex ? 0 : object->serial);
    text_add_uleb(&key, object->anchor);
    add_string(&key, object->build_id.hex);
    add_string(&key, object->path);
    add_string(&key, object->section);
    struct map_entry *entry = map_entry(&tally->objects, key.data, key.length);
    if (!entry->number)
        entry->number = tally->objects.count;
    return entry->number;
}

static void describe_stack(struct tally *tally, const struct stack *stack, bool user)
{
    struct text *key = &tally->key;
    key->length = 0;
    text_add_uleb(key, stack->end * 2 + user);
    uint64_t object = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        /* The moments of a JIT are one object, but for an address that changed its name. */
        struct object *code = frame->object;
        bool moment = code && code->parent && !code->recorded;
        if (!i || code != frame[-1].object)
            object = object_number(tally, moment ? code->parent : code);
        text_add_uleb(key, object * 4 + (frame->exact ? 2 : 0) + frame->guessed);
        text_add_uleb(key, frame->address);
        if (moment)
            add_string(key,
                       symbolizer_name(symbolizer_of(code), frame->address, frame->exact)->symbol);
    }
}

static bool same_runtime_addresses(const struct stack *a, const struct stack *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (a->frames[i].runtime_address != b->frames[i].runtime_address)
            return false;
    return true;
}

static void drop_runtime_addresses(struct distinct_stack *distinct)
{
    SCOPED(stack) struct stack *old = distinct->stack;
    distinct->stack = stack_new(old->frames, old->count, old->end);
    for (size_t i = 0; i < old->count; i++)
        distinct->stack->frames[i].runtime_address = 0;
    distinct->has_runtime_addresses = false;
}

static struct distinct_stack *intern_stack(struct tally *tally, struct stack *stack, bool user)
{
    if (!stack)
        return NULL;
    uint64_t serial = stack->serial * 2 + user;
    struct distinct_stack *distinct = cache_get(&tally->serials, KEY(serial));
    if (distinct)
        return distinct;

    describe_stack(tally, stack, user);
    struct map_entry *entry = map_entry(&tally->stacks, tally->key.data, tally->key.length);
    distinct = entry->value;
    if (!distinct) {
        distinct = entry->value = NEW(struct distinct_stack);
        *distinct = (struct distinct_stack){stack_hold(stack), true};
    }
    if (distinct->has_runtime_addresses &&
        (user || !same_runtime_addresses(distinct->stack, stack)))
        drop_runtime_addresses(distinct);

    tally->serials.limit = MAX_CACHED_SERIALS;
    return cache_put(&tally->serials, KEY(serial), distinct, 1);
}

static struct row *row_new(const struct text *key, struct distinct_stack *const stacks[2])
{
    struct row *row = xcalloc(1, sizeof(*row) + key->length);
    memcpy(row->key, key->data, key->length);
    row->kernel = stacks[0];
    row->user = stacks[1];
    struct cursor fields = cursor_over((struct span){(uint8_t *)row->key, key->length}, false);
    cursor_seek(&fields, 2 * sizeof(void *));
    row->event.probe = next_string(&fields);
    row->event.comm = next_string(&fields);
    row->event.container.id = next_string(&fields);
    row->event.container.name = next_string(&fields);
    row->event.container.pod = next_string(&fields);
    row->event.values = cursor_bytes(&fields, cursor_left(&fields));
    return row;
}

const struct event *tally_add(struct tally *tally, const struct event *event)
{
    struct distinct_stack *stacks[2] = {intern_stack(tally, event->kernel, false),
                                        intern_stack(tally, event->user, true)};
    struct text *key = &tally->key;
    key->length = 0;
    text_append(key, stacks, sizeof(stacks));
    add_string(key, event->probe);
    add_string(key, event->comm);
    add_string(key, event->container.id);
    add_string(key, event->container.name);
    add_string(key, event->container.pod);
    text_append(key, event->values.data, event->values.size);

    struct map_entry *entry = map_entry(&tally->rows, key->data, key->length);
    if (!entry->value)
        entry->value = row_new(key, stacks);
    struct row *row = entry->value;
    row->event.count += event->count;
    tally->total += event->count;
    return &row->event;
}

static int compare_strings(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "");
}

static int compare_spans(struct span a, struct span b)
{
    return memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) ?: COMPARE(a.size, b.size);
}

static int compare_objects(const struct object *a, const struct object *b)
{
    if (!a || !b || a == b)
        return COMPARE(a != NULL, b != NULL);
    return strcmp(a->path, b->path)
               ?: strcmp(a->build_id.hex, b->build_id.hex)
               ?: compare_strings(a->section, b->section);
}

static int compare_frames(const struct frame *a, const struct frame *b)
{
    return compare_objects(a->object, b->object)
               ?: COMPARE(a->address, b->address)
               ?: COMPARE(a->exact, b->exact) ?: COMPARE(a->guessed, b->guessed);
}

static int compare_stacks(const struct stack *a, const struct stack *b)
{
    if (!a || !b || a == b)
        return COMPARE(a != NULL, b != NULL);
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        int order = compare_frames(&a->frames[i], &b->frames[i]);
        if (order)
            return order;
    }
    return COMPARE(a->count, b->count) ?: COMPARE(a->end, b->end);
}

static int compare_labels(const struct event *a, const struct event *b)
{
    return compare_strings(a->probe, b->probe)
               ?: compare_strings(a->comm, b->comm)
               ?: compare_strings(a->container.id, b->container.id)
               ?: compare_strings(a->container.name, b->container.name)
               ?: compare_strings(a->container.pod, b->container.pod);
}

static int compare_rows(const void *left, const void *right)
{
    const struct event *a = *(const struct event *const *)left;
    const struct event *b = *(const struct event *const *)right;
    return COMPARE(b->count, a->count)
               ?: compare_labels(a, b)
               ?: compare_spans(a->values, b->values)
               ?: compare_stacks(a->kernel, b->kernel) ?: compare_stacks(a->user, b->user);
}

void tally_rows(struct tally *tally, struct rows *rows)
{
    MAP_EACH(entry, &tally->rows) {
        struct row *row = entry->value;
        row->event.kernel = row->kernel ? row->kernel->stack : NULL;
        row->event.user = row->user ? row->user->stack : NULL;
        VEC_PUSH(rows, &row->event);
    }
    VEC_SORT(rows, compare_rows);
}

static void distinct_stack_free(void *distinct)
{
    stack_release(((struct distinct_stack *)distinct)->stack);
    free(distinct);
}

void tally_guard(struct tally *tally)
{
    map_clear(&tally->objects, NULL);
    map_clear(&tally->stacks, distinct_stack_free);
    cache_guard(&tally->serials);
    map_clear(&tally->rows, free);
    text_guard(&tally->key);
    tally->total = 0;
}
