#include "capture/attach/trap_cost.h"

#include <link.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define ROUNDS 5
#define CALLS 40

#define MAX_INSTRUCTIONS 16
#define MAX_SITES_READ 64

typedef void target_function(volatile int *calls);

__attribute__((noinline)) static void add_one(volatile int *calls)
{
    ++*calls;
}

__attribute__((noinline)) static void stepped_target(volatile int *calls)
{
    *calls += 2;
}

/* Its call or jump is an instruction of the emulated kind. */
__attribute__((noinline)) static void emulated_target(volatile int *calls)
{
    add_one(calls);
}

static bool decode_at(const struct elf_file *file, uint64_t address,
                      struct instruction *instruction)
{
    return file && file->arch &&
           file->arch->decode(elf_bytes_at(file, address), address, instruction);
}

enum trap_kind trap_kind_of(const struct sites *sites, uint32_t probe)
{
    size_t read = 0;
    VEC_EACH(site, sites) {
        if ((*site)->probe != probe)
            continue;
        if ((*site)->kind != SITE_UPROBE || ++read > MAX_SITES_READ)
            return TRAP_STEPPED;
        SCOPED(elf_file) struct elf_file *file = object_open_elf((*site)->object);
        struct instruction instruction;
        if (!decode_at(file, (*site)->address, &instruction) || !instruction.emulated)
            return TRAP_STEPPED;
    }
    return read ? TRAP_EMULATED : TRAP_STEPPED;
}

/* Moves on to the function's first instruction of that kind. */
static bool find_instruction(const struct object *program, enum trap_kind kind, uint64_t *address)
{
    SCOPED(elf_file) struct elf_file *file = object_open_elf(program);
    struct instruction instruction;
    for (int i = 0; i < MAX_INSTRUCTIONS && decode_at(file, *address, &instruction); i++) {
        if (!instruction.padding && instruction.emulated == (kind == TRAP_EMULATED))
            return true;
        if (instruction.flow != FLOW_NEXT)
            break;
        *address += instruction.length;
    }
    return false;
}

static int note_program_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
    (void)size;
    *(uint64_t *)bias = info->dlpi_addr;
    return 1;
}

static double time_calls(target_function *volatile call)
{
    volatile int calls = 0;
    double least = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        for (int i = 0; i < CALLS; i++)
            call(&calls);
        least = fmin(least, (double)(clock_now() - start) / CALLS);
    }
    return least;
}

double measure_trap_cost(enum trap_kind kind, struct site_table *table, uint32_t probe,
                         struct group *group)
{
    static char description[] = "stacktap itself";
    static struct site sites[TRAP_KINDS];
    struct site *site = &sites[kind];
    *site = (struct site){.kind = SITE_UPROBE,
                          .probe = probe,
                          .description = description,
                          .entry.flags = SITE_SILENT};
    target_function *target = kind == TRAP_EMULATED ? emulated_target : stepped_target;
    uint64_t bias = 0, self = (uint64_t)getpid();
    dl_iterate_phdr(note_program_bias, &bias);
    uint64_t address = (uintptr_t)target - bias;
    SCOPED(object) struct object *program = NULL;
    if (!succeeded(object_open(OWN_ROOT, "/proc/self/exe", &program)) ||
        !find_instruction(program, kind, &address) ||
        !segments_offset_of(&program->segments, address, &site->file_offset))
        return 0;
    site->object = program;
    struct attach_context context = {table->programs, table, {&self, 1, 1}, false};
    group->first = site;
    VEC_PUSH(&group->indexes, table->count);
    bool attached = succeeded(site_table_add(table, site) ?: attach_uprobes(&context, group));
    site->object = NULL;
    return attached ? time_calls(target) : 0;
}
