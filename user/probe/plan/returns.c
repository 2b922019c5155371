/* Return probes.
 *
 * The kernel's uretprobe swaps the return address for one of its own. That breaks whatever reads
 * the stack: Go's collector, exceptions, coroutines. So a user function gets a plain breakpoint on
 * each return instruction that it can reach, and a uretprobe only where those cannot all be found
 * and nothing in the traced programs could notice.
 */
#include <dwarf.h>

#include "base/file.h"
#include "base/glob.h"
#include "object/elf_tables.h"
#include "probe/compile/program.h"
#include "probe/locate/code.h"

#define MAX_TAIL_CALLEES 64

/* The return handler runs under, or takes, the locks that these handle, or they change stacks. */
#define DEADLOCKS                                                                            \
    "*raw_spin_* *queued_spin_* __pv_queued_* native_queued_* *_raw_callee_save_* pv_wait* " \
    "pv_kick* kvm_wait arch_spin_* __switch_to* cpu_switch_to"
#define STACK_READERS                                                                       \
    "__cxa_throw __cxa_rethrow _Unwind_* *swapcontext setcontext *jump_fcontext backtrace " \
    "unw_* _U*_init_local pthread_exit pthread_cancel seccomp_* minijail_* __gxx_personality*"
/* With these, a command may yet put itself under seccomp or start any other program. */
#define MAY_EXEC_OR_CONFINE "prctl syscall exec[lv]* fexecve posix_spawn posix_spawnp system popen"
#define RETURN_ADDRESS_USERS                                                                   \
    "*setjmp* *vfork *dlopen* *dlmopen* *dlsym* *dlvsym* *getcontext* *swapcontext* *mcount* " \
    "*backtrace* *clone* _dl_runtime_* dl_iterate_phdr"

struct exits {
    struct binary *binary;
    struct numbers visited; /* starts of functions */
    struct numbers returns;
    bool shared;    /* some belong to a function that others call too */
    char *obstacle; /* why they may not be all */
    const char *reads_return_address;
};

static void exits_guard(struct exits *exits)
{
    VEC_FREE(&exits->visited);
    VEC_FREE(&exits->returns);
    free(exits->obstacle);
}

static void note_obstacle(struct exits *exits, const char *what, uint64_t address)
{
    if (!exits->obstacle)
        exits->obstacle = xformat("%s at 0x%jx", what, (uintmax_t)address);
}

/* A jump through a register stays in the function if its frame is still there, or if the address
 * was just computed from a table. */
static bool stays_inside(struct exits *exits, const struct steps *steps, const struct step *step)
{
    const struct arch *arch = exits->binary->arch;
    unsigned base;
    int64_t offset;
    if (binary_cfa(exits->binary, step->address, &base, &offset) &&
        (base != arch->sp || offset != arch->entry_cfa))
        return true;
    return step > steps->items && step[-1].instruction.table_step;
}

static void follow_jump(struct exits *exits, uint64_t from, uint64_t target)
{
    const struct symbol *symbol = symbols_at(symbolizer_symbols(exits->binary->symbolizer), target);
    struct extent extent;
    uint64_t slot;
    if (symbol && glob_matches_any(RETURN_ADDRESS_USERS, symbol->name))
        exits->reads_return_address = symbol->name;
    if ((symbol && symbol->kind == SYMBOL_PLT) ||
        exits->binary->arch->plt_slot(binary_bytes(exits->binary, target), target, &slot)) {
        note_obstacle(exits, "a tail call through the PLT", from);
    } else if (!binary_extent(exits->binary, target, &extent)) {
        note_obstacle(exits, "a jump to unknown code", from);
    } else if (!numbers_contain(&exits->visited, extent.start)) {
        VEC_PUSH(&exits->visited, extent.start);
    }
}

static void sweep(struct exits *exits, uint64_t start, bool is_own)
{
    SCOPED(vec) struct steps steps = {0};
    struct extent extent = {0};
    if (!binary_extent(exits->binary, start, &extent) || !code_sweep(exits->binary, extent, &steps))
        note_obstacle(exits, "code that cannot be decoded", start);
    VEC_EACH(step, &steps) {
        const struct instruction *instruction = &step->instruction;
        bool leaves = instruction->target < extent.start || instruction->target >= extent.end;
        if (instruction->flow == FLOW_RETURN && instruction->unprobeable) {
            note_obstacle(exits, "a return instruction that takes no breakpoint", step->address);
        } else if (instruction->flow == FLOW_RETURN) {
            VEC_PUSH(&exits->returns, step->address);
            exits->shared |= !is_own;
        } else if (instruction->flow == FLOW_INDIRECT_JUMP && !stays_inside(exits, &steps, step)) {
            note_obstacle(exits, "an indirect tail call", step->address);
        } else if ((instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) && leaves) {
            follow_jump(exits, step->address, instruction->target);
        }
    }
    /* Functions in assembly may run on into the next. */
    const struct instruction *last = steps.count ? &VEC_LAST(&steps)->instruction : NULL;
    if (last && (last->flow == FLOW_BRANCH || (last->flow == FLOW_NEXT && !last->padding)))
        note_obstacle(exits, "code that runs on into other code", extent.end);
}

static void find_exits(struct exits *exits, const struct point *point)
{
    SCOPED(heap) char *cold = xformat("%s.cold", point->symbol ? point->symbol->name : "");
    VEC_PUSH(&exits->visited, point->symbol ? point->symbol->address : point->address);
    for (size_t i = 0; i < exits->visited.count && !exits->obstacle; i++) {
        if (i == MAX_TAIL_CALLEES)
            note_obstacle(exits, "too long a chain of tail calls", point->address);
        const struct symbol *symbol =
            symbols_at(symbolizer_symbols(exits->binary->symbolizer), exits->visited.items[i]);
        sweep(exits, exits->visited.items[i], !i || (symbol && !strcmp(symbol->name, cold)));
    }
    numbers_sort_unique(&exits->returns);
}

/* `more` are further imports that count against it. */
static char *find_danger_in(const struct object *object, const char *more)
{
    SCOPED(elf_file) struct elf_file *file = object_open_elf(object);
    const char *base = path_base(object->path);
    if (!file)
        return xformat("%s cannot be read", base);
    if (elf_section(file, ".gopclntab") || elf_section(file, ".go.buildinfo"))
        return xformat("%s is a Go program", base);
    const char *name = elf_imports(file, STACK_READERS) ?: more ? elf_imports(file, more) : NULL;
    if (name)
        return xformat("%s uses %s", base, name);
    /* A static program imports nothing, whatever it does. */
    if (more && !elf_dynamic_value(file, DT_NEEDED))
        return xformat("%s is linked statically", base);
    return NULL;
}

/* Why the traced programs might notice a changed return address, or NULL. */
static char *find_danger(const struct plan_state *state, const struct object *probed)
{
    if (state->options.whole_host || state->options.open_ended || state->extending)
        return xstrdup("not all the programs that would run it are known; use -p or a command");
    char *danger = NULL;
    VEC_EACH(target, &state->targets) {
        if (target->under_seccomp)
            return danger ?: xstrdup("the process runs under seccomp");
        const char *more = target->is_command ? MAY_EXEC_OR_CONFINE : "";
        VEC_EACH(object, &target->loaded)
            danger =
                danger ?: find_danger_in(*object, object == target->loaded.items ? more : NULL);
    }
    return danger ?: find_danger_in(probed, NULL);
}

static struct error *check_uretprobe(const struct plan_state *state, const struct point *point,
                                     const struct exits *exits)
{
    const char *reader = exits->reads_return_address;
    if (point->symbol && glob_matches_any(RETURN_ADDRESS_USERS, point->symbol->name))
        reader = point->symbol->name;
    SCOPED(heap)
    char *danger = reader ? xformat("%s looks at its return address", reader)
                          : find_danger(state, point->binary->object);
    if (!danger)
        return NULL;
    return error_hint(
        error_new("cannot probe the return of %s safely: it has %s", point->name, exits->obstacle),
        "a probe that changes the return address would find it, but %s\n"
        "probe the line after the call in its caller",
        danger);
}

static void add_register(struct fragment *key, const struct arch *arch, uint8_t number)
{
    fragment_add(key, fragment_register(arch, number).ops[0]);
}

/* The same on entry and at a return instruction. A goroutine's stack may move in between. */
static struct fragment instruction_key(const struct point *point)
{
    const struct arch *arch = point->binary->arch;
    struct fragment key = {0};
    add_register(&key, arch, point->go ? arch->goroutine : arch->sp);
    if (point->go) {
        const int64_t stack_high = 8;
        add_register(&key, arch, arch->goroutine);
        fragment_add(&key, (struct op){OP_LOAD, OP_USER, 8, 0, stack_high});
        add_register(&key, arch, arch->sp);
        fragment_add(&key, (struct op){.code = OP_SUBTRACT});
    } else if (arch->link == NO_REGISTER) {
        add_register(&key, arch, arch->sp);
        fragment_add(&key, (struct op){OP_LOAD, OP_USER, 8, 0, 0});
    } else {
        add_register(&key, arch, arch->link);
    }
    /* A function and the one that it ends in by a tail call have all else in common. */
    fragment_offset(&key, (int64_t)(point->address << 32));
    return key;
}

/* A function and the one that it ends in by a tail call share their sp, but not the second number.
 */
static void set_trampoline_keys(struct call_link *link, const struct plan *plan,
                                const struct arch *arch)
{
    struct op function = fragment_constant(plan->sites.count).ops[0];
    link->entry_key = link->return_key = fragment_register(arch, arch->sp);
    if (arch->link == NO_REGISTER)
        fragment_offset(&link->return_key, -8);
    fragment_add(&link->entry_key, function);
    fragment_add(&link->return_key, function);
}

static struct error *add_trampoline(struct plan *plan, unsigned index, struct point *point)
{
    bool kernel = point->binary->kernel;
    SCOPED(site)
    struct site *entry = site_new(plan, index, kernel ? SITE_KPROBE : SITE_UPROBE, point);
    SCOPED(site)
    struct site *site = site_new(plan, index, kernel ? SITE_KRETPROBE : SITE_URETPROBE, point);
    SCOPED(scope) struct scope scope = scope_of_point(plan->state, point);
    struct call_link link = {.entry = entry};
    set_trampoline_keys(&link, plan, scope.arch);
    TRY(program_compile(plan->state->probes.items[index], &scope, site, &link));
    sites_commit(plan, TAKE(site));
    if (entry->ops.count)
        sites_commit(plan, TAKE(entry));
    return NULL;
}

/* Functions in assembly jump into the middle of each other. */
static bool may_share_code(struct point *point)
{
    if (point->indirect)
        return true;
    struct units *units = point->optional ? NULL : symbolizer_units(point->binary->symbolizer);
    struct unit *unit = units ? units_at(units, point->address) : NULL;
    return unit && dwarf_srclang(unit_root(unit)) == DW_LANG_Mips_Assembler;
}

static struct error *add_instructions(struct plan *plan, unsigned index, struct point *point,
                                      const struct exits *exits)
{
    SCOPED(site) struct site *entry = site_new(plan, index, SITE_UPROBE, point);
    SCOPED(site) struct site *model = site_new(plan, index, SITE_UPROBE, point);
    SCOPED(scope) struct scope scope = scope_of_point(plan->state, point);
    struct call_link link = {.entry = entry,
                             .required = exits->shared || may_share_code(point),
                             .same_site = numbers_contain(&exits->returns, point->address)};
    link.entry_key = link.return_key = instruction_key(point);
    TRY(program_compile(plan->state->probes.items[index], &scope, model, &link));
    VEC_EACH(address, &exits->returns) {
        struct point exit = *point;
        exit.address = *address;
        exit.symbol = symbols_at(symbolizer_symbols(point->binary->symbolizer), *address);
        struct site *site = site_new(plan, index, SITE_UPROBE, &exit);
        program_copy(model, site);
        /* Another match may end in the same instruction. */
        VEC_PUSH(&plan->sites, site);
    }
    if (entry->ops.count)
        VEC_PUSH(&plan->sites, TAKE(entry));
    return NULL;
}

static struct error *add_user_return(struct plan *plan, unsigned index, struct point *point)
{
    SCOPED(exits) struct exits exits = {.binary = point->binary};
    find_exits(&exits, point);
    uint64_t first = code_first_probeable(point->binary, point->address);
    if (!first)
        return error_new("the kernel cannot probe the first instruction of %s safely", point->name);
    if (exits.obstacle && first == point->address) {
        TRY(check_uretprobe(plan->state, point, &exits));
        return add_trampoline(plan, index, point);
    }
    if (exits.obstacle)
        return error_new("cannot probe the return of %s: it has %s", point->name, exits.obstacle);
    if (!exits.returns.count)
        return error_new("%s never returns", point->name);
    point->entry = first == point->address;
    point->address = first;
    return add_instructions(plan, index, point, &exits);
}

struct error *returns_add_sites(struct plan *plan, unsigned probe, struct point *point)
{
    if (point->inlined)
        return error_hint(error_new("an inlined copy of %s has no return", point->name),
                          "probe one of its lines, or the return of the function that it is in");
    if (!point->binary->kernel)
        return add_user_return(plan, probe, point);
    if (!point->symbol || glob_matches_any(DEADLOCKS, point->symbol->name))
        return error_new("a return probe on %s can deadlock the kernel", point->name);
    return add_trampoline(plan, probe, point);
}
