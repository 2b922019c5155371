#include "unwind/go_rows.h"

#include <sys/param.h>

#include "arch/decoded_function.h"
#include "base/glob.h"

#define MAX_SWITCHING_SIZE 65536

/* These never come back to the stack that they leave. */
#define LEAVE_STACK "runtime.mcall runtime.morestack runtime.clone"
/* These save the goroutine's sp, make one call on the system stack and come back. */
#define CALL_ON_SYSTEM_STACK "runtime.systemstack runtime.asmcgocall"
/* A signal handler makes it look as if the interrupted code had called these. */
#define INJECTED "runtime.asyncPreempt runtime.sigpanic runtime.sigpanic0"

struct function_rows {
    const struct elf_file *file;
    const struct arch *arch;
    const struct go_function *function;
    bool injected;
    struct range wanted;
    const struct row_sink *sink;
};

/* What a pass over a function that writes to sp has seen so far. */
struct sweep {
    bool leaves;    /* it is one of LEAVE_STACK */
    bool visits;    /* it is one of CALL_ON_SYSTEM_STACK */
    bool moved;     /* sp is not where the table says */
    bool called;    /* it made a call since sp moved */
    bool came_back; /* from the system stack */
    bool keeps_fp, fp_set;
    bool cloned;
};

static bool is_one_of(const char *names, const struct go_function *function)
{
    return !strncmp(function->name, "runtime.", 8) && glob_matches_any(names, function->name);
}

static struct row sized_row(const struct function_rows *rows, int64_t size, bool fp_saved)
{
    const struct arch *arch = rows->arch;
    struct row row = row_at_depth(arch, size);
    row.clobbers = true;
    row.interrupts = rows->injected;
    if (size < 0 || size > INT32_MAX) {
        row.kind = ROW_CORRUPT;
    } else if (arch->link == NO_REGISTER) {
        row.registers[arch->fp] = fp_saved ? (struct register_rule){REG_RULE_OFFSET, .number = -16}
                                           : (struct register_rule){.kind = REG_RULE_SAME_VALUE};
    } else {
        /* The return address is at the bottom of the frame. */
        row.return_column = arch->pc;
        row.registers[arch->pc] =
            size ? (struct register_rule){REG_RULE_OFFSET, .number = -row.offset}
                 : (struct register_rule){REG_RULE_REGISTER, .number = arch->link};
        if (rows->injected) {
            row.registers[arch->link] =
                (struct register_rule){REG_RULE_OFFSET, .number = arch->caller_sp};
            row.registers[arch->sp] = (struct register_rule){
                REG_RULE_VAL_OFFSET, .number = arch->caller_sp + arch->go_injected_frame};
        }
    }
    return row;
}

static struct row moved_row(const struct function_rows *rows, const struct sweep *sweep,
                            int64_t size)
{
    struct row row = sized_row(rows, size, size > 0);
    row.switches = true;
    if (sweep->leaves) {
        row.kind = ROW_OUTERMOST;
    } else if (sweep->visits && !sweep->came_back) {
        row.base = GOROUTINE_SP;
    } else if (sweep->fp_set) {
        row.base = rows->arch->fp;
        row.offset = 16;
    } else {
        row.kind = ROW_STACK_SWITCH;
    }
    return row;
}

/* `described` tells whether the table's frame size changes after the instruction. */
static void follow(struct sweep *sweep, const struct instruction *instruction, bool described)
{
    enum stack_effect effect = instruction->effect;
    if (effect == EFFECT_CLOBBER_SP || effect == EFFECT_RESTORE_SP ||
        (effect == EFFECT_ADJUST && !described)) {
        bool returns = sweep->visits && sweep->called && !sweep->came_back;
        sweep->came_back |= returns;
        sweep->moved = !returns;
    } else if (effect == EFFECT_SET_FP) {
        sweep->keeps_fp = sweep->fp_set = true;
    } else if (sweep->leaves && sweep->moved) {
        sweep->fp_set = false; /* no epilogue follows, though Go 1.26's mcall clears fp */
    } else if (sweep->keeps_fp &&
               (effect == EFFECT_CLOBBER_FP || effect == EFFECT_POP_FP || effect == EFFECT_LEAVE)) {
        sweep->fp_set = sweep->moved = false; /* an epilogue */
    } else if (instruction->flow == FLOW_RETURN && sweep->keeps_fp && !sweep->visits) {
        sweep->fp_set = sweep->moved = true;
    }
    sweep->called |= sweep->moved && instruction->flow == FLOW_CALL;
    sweep->cloned |= sweep->leaves && instruction->system_call;
}

/* On architectures with a link register, only the call instructions get a usable row. */
static struct row untracked_row(const struct function_rows *rows, struct sweep *sweep,
                                const struct instruction *instruction, int64_t size)
{
    if (instruction->flow != FLOW_CALL || (instruction->target && !sweep->leaves))
        return (struct row){.kind = ROW_STACK_SWITCH};
    struct row row = moved_row(rows, sweep, size);
    sweep->came_back = true;
    return row;
}

static uint64_t emit_switching(const struct function_rows *rows, struct go_sizes sizes)
{
    const struct go_function *function = rows->function;
    struct sweep sweep = {.leaves = is_one_of(LEAVE_STACK, function),
                          .visits = is_one_of(CALL_ON_SYSTEM_STACK, function)};
    SCOPED(vec) struct decoded_function code = {0};
    uint64_t at = function->start;
    decoded_sweep(&code, rows->arch, elf_bytes_at(rows->file, at), at,
                  at + MIN(function->end - at, MAX_SWITCHING_SIZE));
    for (size_t i = 0; i < code.count && go_sizes_next(&sizes);) {
        while (i < code.count && at < sizes.end) {
            const struct instruction *instruction = &code.items[i++];
            struct row row;
            if (rows->arch->link != NO_REGISTER && at != function->start)
                row = untracked_row(rows, &sweep, instruction, sizes.size);
            else if (sweep.moved)
                row = moved_row(rows, &sweep, sizes.size);
            else
                row = sized_row(rows, sizes.size, sweep.fp_set);
            row.starts_child = sweep.cloned && !sweep.moved;
            row_emit(&row, (struct range){at, at + instruction->length}, rows->wanted, rows->sink);
            at += instruction->length;
            follow(&sweep, instruction, at == sizes.end);
        }
    }
    return at;
}

static uint64_t emit_ordinary(const struct function_rows *rows, struct go_sizes sizes)
{
    uint64_t at = rows->function->start;
    bool has_frame = false;
    while (at < rows->wanted.end && go_sizes_next(&sizes) && sizes.end > at) {
        /* The instruction that follows the making of the frame may be the one that saves fp. */
        if (sizes.size && !has_frame && rows->arch->link == NO_REGISTER) {
            struct row row = sized_row(rows, sizes.size, false);
            row_emit(&row, (struct range){at, at + 1}, rows->wanted, rows->sink);
            has_frame = true;
            at++;
        }
        struct row row = sized_row(rows, sizes.size, sizes.size > 0);
        row_emit(&row, (struct range){at, sizes.end}, rows->wanted, rows->sink);
        at = sizes.end;
    }
    return at;
}

bool go_has_rows(const struct go_table *table, const struct go_function *function)
{
    struct go_sizes sizes = go_sizes_of(table, function);
    return go_sizes_next(&sizes);
}

void go_rows(const struct elf_file *file, const struct go_table *table,
             const struct go_function *function, struct range wanted, const struct row_sink *sink)
{
    /* Go's own tracebacks stop at its signal handler, but the interrupted code lies beyond. */
    if (function->outermost && !is_one_of("runtime.sigtramp", function)) {
        row_emit_kind(ROW_OUTERMOST, wanted, sink);
        return;
    }
    struct function_rows rows = {file,   file->arch, function, is_one_of(INJECTED, function),
                                 wanted, sink};
    struct go_sizes sizes = go_sizes_of(table, function);
    bool switches = function->switches_stacks && !rows.injected;
    range_narrow(&wanted, switches ? emit_switching(&rows, sizes) : emit_ordinary(&rows, sizes),
                 UINT64_MAX);
    row_emit_kind(ROW_UNKNOWN, wanted, sink);
}
