#include "probe/plan/uretprobe_safety.h"

#include "base/file.h"
#include "object/elf_tables.h"

#define STACK_READERS                                                                       \
    "__cxa_throw __cxa_rethrow _Unwind_* *swapcontext setcontext *jump_fcontext backtrace " \
    "unw_* _U*_init_local pthread_exit pthread_cancel seccomp_* minijail_* __gxx_personality*"

/* With these, a command may yet put itself under seccomp or start any other program. */
#define MAY_EXEC_OR_CONFINE "prctl syscall exec[lv]* fexecve posix_spawn posix_spawnp system popen"

/* Why an object might notice a changed return address, or NULL. `more` is NULL for a library. For a
 * program it lists further imports that are unsafe. */
static char *find_danger_in(const struct object *object, const char *more)
{
    SCOPED(elf_file) struct elf_file *file = object_open_elf(object);
    const char *base = path_base(object->path);
    if (!file)
        return xformat("%s cannot be read", base);
    if (elf_section(file, ".gopclntab") || elf_section(file, ".go.buildinfo"))
        return xformat("%s is a Go program", base);
    const char *name = elf_imports(file, STACK_READERS);
    if (!name && more)
        name = elf_imports(file, more);
    if (name)
        return xformat("%s uses %s", base, name);
    /* A static program imports nothing, whatever it does. */
    if (more && !elf_dynamic_value(file, DT_NEEDED))
        return xformat("%s is linked statically", base);
    return NULL;
}

/* Why the traced programs might notice a changed return address, or NULL. */
static char *find_danger(const struct planner *planner, const struct object *probed)
{
    if (!planner->knows_all_programs)
        return xstrdup("not all the programs that would run it are known; use -p or a command");
    VEC_EACH(target, &planner->locator.targets) {
        if (target->under_seccomp)
            return xstrdup("the process runs under seccomp");
        const char *more = target->is_command ? MAY_EXEC_OR_CONFINE : "";
        VEC_EACH(object, &target->loaded) {
            char *danger = find_danger_in(*object, object == target->loaded.items ? more : NULL);
            if (danger)
                return danger;
        }
    }
    return find_danger_in(probed, NULL);
}

struct error *uretprobe_check_safety(const struct planner *planner, const struct point *point,
                                     const struct exits *exits)
{
    const char *reader = exits->reads_return_address;

    SCOPED(heap)
    char *danger = reader ? xformat("%s looks at its return address", reader)
                          : find_danger(planner, point->binary->object);
    if (!danger)
        return NULL;
    return error_hint(
        error_new("cannot probe the return of %s safely: it has %s", point->name, exits->obstacle),
        "a probe that changes the return address would find it, but %s\n"
        "probe the line after the call in its caller",
        danger);
}
