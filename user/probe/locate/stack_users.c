#include "probe/locate/stack_users.h"

#include "base/file.h"
#include "base/glob.h"
#include "object/elf_tables.h"
#include "unwind/cfi.h"

#define MAX_CODE_SIZE (8 << 20)
#define MAX_START_SIZE 64

/* These can do all of it, but only when another file asks them to, which its imports show. */
#define C_LIBRARY                                                                              \
    "libc.so* libc-[0-9]* libc.musl-* ld-linux* ld-musl-* ld-[0-9]* ld64.so* libpthread[.-]* " \
    "libdl[.-]* librt[.-]*"

static const struct {
    const char *imports, *ability;
    bool is_exec;
} abilities[] = {
    {"__cxa_throw __cxa_rethrow _Unwind_* __g??_personality* backtrace unw_* _U*_init_local "
     "pthread_exit pthread_cancel thrd_exit",
     "unwinds the stack", false},
    {"*swapcontext setcontext makecontext *jump_fcontext sigaltstack", "switches stacks", false},
    {"dl_iterate_phdr _dl_find_object dladdr1 __register_frame*",
     "an unwinder of its own would need", false},
    {"dlopen dlmopen dlsym dlvsym", "can bring in code that unwinds the stack", false},
    {"prctl syscall seccomp_* minijail_*", "can turn on seccomp", false},
    {"exec[lv]* fexecve posix_spawn posix_spawnp system popen wordexp", "can start any program",
     true},
};

/* A function that aligns its stack or has an array of variable length also computes sp, but it
 * finds its frame by another register. A switch of stacks does not. */
static bool switches_stack(const struct elf_file *file, struct cfi *cfi,
                           const struct instruction *instruction)
{
    struct row row;
    return instruction->effect == EFFECT_CLOBBER_SP &&
           instruction->address - file->header.e_entry >= MAX_START_SIZE &&
           (!cfi_row_at(cfi, instruction->address, &row) ||
            (!row.expression.data && row.base == file->arch->sp));
}

/* What the instructions in a range do without help from the C library, or NULL. */
static const char *find_in_range(const struct elf_file *file, struct cfi *cfi, uint64_t start,
                                 uint64_t size)
{
    struct span code = elf_bytes_at(file, start);
    if (size > MAX_CODE_SIZE)
        return "is too big to check for code that switches stacks";
    struct instruction instruction;
    for (uint64_t at = 0; at < size && at < code.size;) {
        if (!file->arch->decode((struct span){code.data + at, code.size - at}, start + at,
                                &instruction)) {
            at++;
            continue;
        }
        if (instruction.system_call)
            return "makes its own system calls, which can turn on seccomp";
        if (switches_stack(file, cfi, &instruction))
            return "has code that switches stacks";
        at += instruction.length;
    }
    return NULL;
}

static const char *find_in_code(struct elf_file *file)
{
    struct cfi *cfi = cfi_open_eh_frame(file);
    const char *found = file->sections.count < 2 ? "has no section headers to check it by" : NULL;
    VEC_EACH(section, &file->sections)
        if (!found && (section->header.sh_flags & SHF_EXECINSTR))
            found = find_in_range(file, cfi, section->address, section->header.sh_size);
    cfi_close(cfi);
    return found;
}

char *stack_users_find(const struct object *object, bool is_program, bool exec_matters)
{
    SCOPED(elf_file) struct elf_file *file = object_open_elf(object);
    const char *base = path_base(object->path);
    if (!file || !file->arch)
        return xformat("%s cannot be read", base);
    if (elf_section(file, ".gopclntab") || elf_section(file, ".go.buildinfo"))
        return xformat("%s is a Go program", base);
    /* A static program imports nothing, whatever it does. */
    if (is_program && !elf_dynamic_value(file, DT_NEEDED))
        return xformat("%s is linked statically", base);
    if (!is_program && glob_matches_any(C_LIBRARY, base))
        return NULL;
    if (elf_section(file, ".gcc_except_table"))
        return xformat("%s handles exceptions, which unwind the stack", base);
    for (size_t i = 0; i < ARRAY_SIZE(abilities); i++) {
        const char *name = elf_imports(file, abilities[i].imports);
        if (name && (exec_matters || !abilities[i].is_exec))
            return xformat("%s uses %s, which %s", base, name, abilities[i].ability);
    }
    const char *found = find_in_code(file);
    return found ? xformat("%s %s", base, found) : NULL;
}
