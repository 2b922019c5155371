/* Gives each value its slots, and the code that fills them. */
#include <sys/param.h>

#include "base/glob.h"
#include "probe/compile/compiler.h"

#define MAX_SHOWN_PARTS 16
#define MAX_SHOWN_DEPTH 3

static struct field *add_field(struct compiler *compiler, const char *key, enum field_format format,
                               const struct term *term, const struct fragment *code)
{
    struct text text = {0};
    if (code) {
        fragment_describe(code, &text);
        text_add(&text, "  ");
    }
    if (term)
        type_spell(term->type, "", &text);
    VEC_PUSH(&compiler->layout->fields, (struct field){.key = xstrdup(key),
                                                       .format = format,
                                                       .user = term && term->user,
                                                       .text = text_take(&text)});
    return VEC_LAST(&compiler->layout->fields);
}

static void add_fixed(struct compiler *compiler, const char *key, enum field_format format,
                      const char *text)
{
    struct field *field = add_field(compiler, key, format, NULL, NULL);
    free(field->text);
    field->text = xstrdup(text);
}

/* Returns whether the code is bound to fail, which needs no slot. */
static bool add_missing(struct compiler *compiler, const char *key, const struct fragment *code)
{
    enum value_status status = fragment_status(code);
    if (status != VALUE_OK)
        add_fixed(compiler, key, FIELD_MISSING, status_name(status));
    return status != VALUE_OK;
}

static uint32_t store_number(struct compiler *compiler, const struct term *term,
                             const struct fragment *code)
{
    struct ops *ops = compiler_ops_for(compiler, term);
    uint32_t slot = compiler_slot(compiler, 8, true);
    compiler_emit(ops, code);
    VEC_PUSH(ops, (struct op){.code = OP_STORE, .slot = slot});
    return slot;
}

/* ---- Strings ---- */

static bool follow_path(struct term *term, const char *path)
{
    SCOPED(heap) char *copy = xstrdup(path);
    struct member member;
    for (char *rest = copy, *name; (name = strtok_r(rest, ".", &rest));) {
        if (!type_find_member(term->type, name, &member))
            return false;
        term_enter_member(term, &member);
    }
    return type_is_scalar(term->type);
}

static bool find_counted_string(const struct term *term, struct string_source *source)
{
    static const struct {
        const char *types, *data, *length;
    } kinds[] = {
        {"string", "str", "len"},
        {"&str", "data_ptr", "length"},
        {"basic_string<char,*", "_M_dataplus._M_p", "_M_string_length"},
        {"basic_string_view<char,*", "_M_str", "_M_len"},
    };
    struct term whole = *term;
    if (whole.type->kind == TYPE_POINTER)
        term_dereference(&whole);
    for (size_t i = 0; whole.type->name && i < ARRAY_SIZE(kinds); i++) {
        if (!glob_matches(kinds[i].types, whole.type->name))
            continue;
        struct term data = whole, length = whole;
        if (!follow_path(&data, kinds[i].data) || !follow_path(&length, kinds[i].length))
            continue;
        source->format = FIELD_COUNTED_STRING;
        source->address = term_value(&data);
        source->length = term_value(&length);
        return true;
    }
    return false;
}

bool string_source_of(const struct term *term, enum cast_kind cast, struct string_source *source)
{
    struct type *type = term->type;
    bool asked = cast == CAST_STRING || cast == CAST_USER_STRING;
    *source =
        (struct string_source){.format = FIELD_STRING,
                               .room = MAX_STRING,
                               .user = term->user || type->to_user || cast == CAST_USER_STRING};
    if (find_counted_string(term, source))
        return true;
    if (type->kind == TYPE_ARRAY && (asked || type_target(type)->is_char)) {
        source->format = FIELD_ARRAY_STRING;
        /* An array of one at the end of a structure goes on beyond it. */
        source->room = type->size > 1 ? (uint32_t)MIN(type->size + 1, MAX_STRING) : MAX_STRING;
        term_address(term, &source->address);
        return true;
    }
    source->address = term_value(term);
    if (type->kind == TYPE_POINTER)
        return asked || type_target(type)->is_char;
    return asked && type->kind == TYPE_INTEGER && type->size == 8;
}

static void add_string(struct compiler *compiler, const char *key, const struct term *term,
                       const struct string_source *source)
{
    if (add_missing(compiler, key, &source->address))
        return;
    struct field *field = add_field(compiler, key, source->format, term, &source->address);
    struct ops *ops = compiler_ops_for(compiler, term);
    field->size = source->room;
    field->slot = compiler_slot(compiler, source->room, true);
    compiler_emit(ops, &source->address);
    if (source->format == FIELD_STRING)
        field->extra = store_number(compiler, term,
                                    &(struct fragment){2, {{.code = OP_PICK}, {.code = OP_NOT}}});
    VEC_PUSH(ops, (struct op){OP_STORE_STRING, source->user ? OP_USER : 0, 0, field->slot,
                              source->room});
    if (source->format == FIELD_COUNTED_STRING)
        field->extra = store_number(compiler, term, &source->length);
}

/* ---- Sockets and packets ---- */

enum cast_kind flow_kind_of(const struct scope *scope, const char *name, struct term *term)
{
    if (scope->user || term->type->kind != TYPE_POINTER)
        return CAST_NONE;
    struct type *target = type_target(term->type);
    /* Tracepoints keep these without their types. */
    if (!scope->point && target->kind == TYPE_VOID && glob_matches_any("skaddr skbaddr", name))
        return strcmp(name, "skaddr") != 0 ? CAST_PACKET : CAST_SOCKET;
    const char *type = target->kind == TYPE_STRUCT && target->name ? target->name : "?";
    struct member member;
    if (!strcmp(type, "socket") && type_find_member(target, "sk", &member)) {
        term_dereference(term);
        term_enter_member(term, &member);
        return CAST_SOCKET;
    }
    if (glob_matches_any("sock inet_sock inet_connection_sock tcp_sock udp_sock", type))
        return CAST_SOCKET;
    return strcmp(type, "sk_buff") != 0 ? CAST_NONE : CAST_PACKET;
}

void values_add_flow(struct compiler *compiler, const char *key, const struct term *term,
                     enum cast_kind kind)
{
    struct fragment code = term_value(term);
    if (key && add_missing(compiler, key, &code))
        return;
    struct ops *ops = compiler_ops_for(compiler, term);
    uint32_t slot = compiler_slot(compiler, sizeof(struct net_tuple), key);
    bool is_socket = kind == CAST_SOCKET;
    if (key)
        add_field(compiler, key, is_socket ? FIELD_SOCKET : FIELD_PACKET, term, &code)->slot = slot;
    compiler_emit(ops, &code);
    VEC_PUSH(ops, (struct op){.code = is_socket ? OP_STORE_SOCKET : OP_STORE_PACKET, .slot = slot});
}

/* ---- Numbers ---- */

static enum field_format format_of(const struct compiler *compiler, const struct term *term,
                                   enum cast_kind cast)
{
    struct type *type = term->type;
    if (cast == CAST_SYMBOL ||
        (type->kind == TYPE_POINTER && type_target(type)->kind == TYPE_FUNCTION))
        return FIELD_SYMBOL;
    if (term->is_duration)
        return compiler->scope->state->options.counting ? FIELD_BUCKET : FIELD_DURATION;
    bool is_errno = cast == CAST_ERRNO || term->is_errno;
    switch (type->kind) {
    case TYPE_POINTER:
        return is_errno ? FIELD_ERROR_POINTER : FIELD_HEX;
    case TYPE_BOOLEAN:
        return FIELD_BOOLEAN;
    case TYPE_FLOAT:
        return type->size >= 4 ? FIELD_FLOAT : FIELD_HEX;
    case TYPE_ENUM:
        return FIELD_ENUM;
    default:
        if (cast == CAST_ERRNO || (is_errno && type->is_signed))
            return FIELD_ERRNO;
        return term->is_hex ? FIELD_HEX : type->is_signed ? FIELD_SIGNED : FIELD_UNSIGNED;
    }
}

static void add_number(struct compiler *compiler, const char *key, const struct term *term,
                       enum cast_kind cast)
{
    struct fragment code = term_value(term);
    if (add_missing(compiler, key, &code))
        return;
    struct field *field = add_field(compiler, key, format_of(compiler, term, cast), term, &code);
    if (field->format == FIELD_BUCKET)
        fragment_add(&code, (struct op){.code = OP_BUCKET});
    if (cast == CAST_ERRNO && term->type->kind != TYPE_POINTER)
        fragment_add(&code, (struct op){OP_BITS, OP_SIGNED, 32, 0, 0});
    field->size = (uint32_t)term->type->size;
    field->slot = store_number(compiler, term, &code);
    field->names_positive = cast == CAST_ERRNO;
    VEC_EACH(name, type_enumerators(term->type))
        VEC_PUSH(&field->names, (struct named_number){name->value, xstrdup(name->name)});
}

/* ---- Structures and arrays ---- */

static void add_value(struct compiler *compiler, const char *key, const struct term *term,
                      unsigned depth);

static bool is_nearly_full(const struct compiler *compiler)
{
    return compiler->values_size > MAX_VALUES_SIZE * 5 / 8 ||
           compiler->on_hit.count + compiler->on_entry.count > MAX_OPS * 5 / 8 ||
           compiler->layout->fields.count > MAX_OPS;
}

/* Returns false if some were left out. */
static bool add_members(struct compiler *compiler, const struct term *term, unsigned depth,
                        unsigned *shown)
{
    VEC_EACH(member, type_members(term->type)) {
        if (++*shown > MAX_SHOWN_PARTS * 2 || is_nearly_full(compiler))
            return false;
        struct term part = *term;
        term_enter_member(&part, member);
        if (member->name)
            add_value(compiler, member->name, &part, depth + 1);
        else if (!add_members(compiler, &part, depth, shown))
            return false;
    }
    return true;
}

static bool add_elements(struct compiler *compiler, const struct term *term, unsigned depth)
{
    struct type *element = type_target(term->type);
    for (uint64_t i = 0; i < term->type->count; i++) {
        if (i == MAX_SHOWN_PARTS || is_nearly_full(compiler))
            return false;
        struct term part = *term;
        term_enter_member(&part, &(struct member){NULL, element, i * element->size * 8, 0});
        add_value(compiler, "", &part, depth + 1);
    }
    return term->type->count;
}

static void add_aggregate(struct compiler *compiler, const char *key, const struct term *term,
                          unsigned depth)
{
    bool is_array = term->type->kind == TYPE_ARRAY;
    if (term->piece_count == 1 && add_missing(compiler, key, &term->pieces[0].code))
        return;
    if (depth >= MAX_SHOWN_DEPTH) {
        add_fixed(compiler, key, FIELD_FIXED, "...");
        return;
    }
    size_t index = compiler->layout->fields.count;
    unsigned shown = 0;
    add_field(compiler, key, is_array ? FIELD_LIST : FIELD_GROUP, term, NULL);
    if (!(is_array ? add_elements(compiler, term, depth)
                   : add_members(compiler, term, depth, &shown)))
        add_fixed(compiler, is_array ? "" : "...", FIELD_FIXED, "...");
    compiler->layout->fields.items[index].descendants =
        (uint32_t)(compiler->layout->fields.count - index - 1);
}

/* As its type suggests. */
static void add_value(struct compiler *compiler, const char *key, const struct term *term,
                      unsigned depth)
{
    struct string_source string;
    struct term pointer = *term;
    enum cast_kind flow = depth ? CAST_NONE : flow_kind_of(compiler->scope, key, &pointer);
    bool names_code = !compiler->scope->point && term->type->size == 8 &&
                      glob_matches_any("location call_site caller function ip", key);
    if (flow != CAST_NONE)
        values_add_flow(compiler, key, &pointer, flow);
    else if (string_source_of(term, CAST_NONE, &string))
        add_string(compiler, key, term, &string);
    else if (term->type->kind == TYPE_STRUCT || term->type->kind == TYPE_ARRAY)
        add_aggregate(compiler, key, term, depth);
    else
        add_number(compiler, key, term, names_code ? CAST_SYMBOL : CAST_NONE);
}

/* ---- What was asked for ---- */

static bool is_taken(const struct compiler *compiler, const char *key)
{
    VEC_EACH(request, &compiler->probe->requests)
        if (!strcmp(request->key, key))
            return true;
    const struct value_layout *layout = compiler->layout;
    for (size_t i = 0; i < layout->fields.count; i += 1 + layout->fields.items[i].descendants)
        if (!strcmp(layout->fields.items[i].key, key))
            return true;
    return false;
}

static struct error *add_all(struct compiler *compiler, const struct expression *name)
{
    struct scope *scope = compiler->scope;
    bool with_locals = !strcmp(name->text, "$vars");
    (with_locals ? scope_load_locals : scope_load_parameters)(scope);
    if (!scope->variables.count && !scope->result && scope->point && !scope->point->has_function)
        return probe_mark(
            compiler->probe, name->at,
            error_context(scope_explain_undescribed(scope), "cannot list %s", name->text));
    for (size_t i = 0; i < scope->variables.count; i++) {
        const struct variable *variable = &scope->variables.items[i];
        struct term term;
        if (!*variable->name || (!with_locals && !variable->is_parameter) ||
            is_taken(compiler, variable->name) || !scope_take(scope, variable, &term))
            continue;
        if (is_nearly_full(compiler) && !type_is_scalar(term.type))
            add_fixed(compiler, variable->name, FIELD_FIXED, "...");
        else if (is_nearly_full(compiler))
            add_number(compiler, variable->name, &term, CAST_NONE);
        else
            add_value(compiler, variable->name, &term, 0);
    }
    return NULL;
}

static struct error *add_request(struct compiler *compiler, const struct probe_request *request)
{
    const struct expression *expression = request->expression;
    if (expression->kind == EXPRESSION_NAME && glob_matches_any("$params $vars", expression->text))
        return add_all(compiler, expression);
    struct term term;
    struct string_source string;
    enum cast_kind cast = expression->cast;
    TRY(evaluate(compiler, expression, NULL, &term));
    if (expression->kind == EXPRESSION_NAME) {
        if (!strcmp(expression->text, "errno") && term.type->size == 4)
            cast = CAST_ERRNO;
        else if (!compiler->scope->point)
            cast = flow_kind_of(compiler->scope, expression->text, &term);
    }
    if (cast == CAST_NONE) {
        add_value(compiler, request->key, &term, 0);
    } else if (cast == CAST_STRING || cast == CAST_USER_STRING) {
        if (!string_source_of(&term, cast, &string))
            return compiler_fault(compiler, expression, "only a pointer or an array is a string");
        add_string(compiler, request->key, &term, &string);
    } else if (!type_is_scalar(term.type)) {
        return compiler_fault(compiler, expression, "this type is for an integer or a pointer");
    } else if (cast == CAST_SOCKET || cast == CAST_PACKET) {
        if (compiler->scope->user)
            return compiler_fault(compiler, expression, "only the kernel has sockets and packets");
        values_add_flow(compiler, request->key, &term, cast);
    } else {
        add_number(compiler, request->key, &term, cast);
    }
    return NULL;
}

struct error *values_add_requests(struct compiler *compiler)
{
    struct scope *scope = compiler->scope;
    if (scope->watched && !is_taken(compiler, "address"))
        add_fixed(compiler, "address", FIELD_FIXED, scope->watched);
    if (scope->watched && !is_taken(compiler, "value"))
        add_value(compiler, "value", &scope->variables.items[0].term, 0);
    VEC_EACH(request, &compiler->probe->requests)
        TRY(add_request(compiler, request));
    return NULL;
}
