#include "capture/attach/trap_cost.h"

#include <link.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/attach/uprobes.h"

#define ROUNDS 5
#define CALLS 40

#define MAX_INSTRUCTIONS 16
#define MAX_SITES_READ 64

enum trap_kind {
    TRAP_EMULATED,
    TRAP_STEPPED,
    TRAP_KINDS
};

_Static_assert(TRAP_KINDS == CALIBRATION_SITES, "a site for each kind");

struct trap_meter {
    const struct programs *programs;
    struct site_table *table;
    struct {
        bool tried;
        double cost;
        struct group group;
    } kinds[TRAP_KINDS];
};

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

static enum trap_kind most_expensive_kind(const struct sites *sites)
{
    size_t read = 0;
    VEC_EACH(site, sites) {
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

static double measure(struct trap_meter *meter, enum trap_kind kind)
{
    target_function *target = kind == TRAP_EMULATED ? emulated_target : stepped_target;
    uint64_t bias = 0, self = (uint64_t)getpid();
    dl_iterate_phdr(note_program_bias, &bias);
    uint64_t address = (uintptr_t)target - bias;
    SCOPED(site) struct site *site = NEW(struct site);
    *site = (struct site){.references = 1,
                          .kind = SITE_UPROBE,
                          .probe = load_config_calibration_probe(&meter->programs->config),
                          .description = xstrdup("stacktap itself"),
                          .entry.flags = SITE_SILENT};
    uint32_t index;
    if (!succeeded(object_open(OWN_ROOT, "/proc/self/exe", &site->object)) ||
        !find_instruction(site->object, kind, &address) ||
        !segments_offset_of(&site->object->segments, address, &site->file_offset) ||
        !succeeded(site_table_add(meter->table, site, &index)))
        return 0;
    struct group *group = &meter->kinds[kind].group;
    group->first = site;
    group->accepted = true;
    VEC_PUSH(&group->indexes, index);
    struct attach_context context = {meter->programs, meter->table, .pids = {&self, 1, 1}};
    return succeeded(attach_uprobes(&context, group)) ? time_calls(target) : 0;
}

struct trap_meter *trap_meter_new(const struct programs *programs, struct site_table *table)
{
    struct trap_meter *meter = NEW(struct trap_meter);
    *meter = (struct trap_meter){.programs = programs, .table = table};
    return meter;
}

void trap_meter_free(struct trap_meter *meter)
{
    for (size_t kind = 0; kind < TRAP_KINDS; kind++)
        group_guard(&meter->kinds[kind].group);
    free(meter);
}

double trap_meter_measure(struct trap_meter *meter, const struct sites *sites)
{
    enum trap_kind kind = most_expensive_kind(sites);
    if (!meter->kinds[kind].tried)
        meter->kinds[kind].cost = measure(meter, kind);
    meter->kinds[kind].tried = true;
    return meter->kinds[kind].cost;
}
