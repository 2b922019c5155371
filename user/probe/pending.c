/* The kinds of place and value that are still being written. */
#include "probe/program.h"
#include "probe/source.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define LATER return error_new("%s is not written yet", __func__)

struct types *types_new(struct binary *binary)
{
    return xcalloc(1, 1);
}
void types_free(struct types *types)
{
    free(types);
}
struct scope scope_of_point(struct plan_state *state, struct point *point)
{
    return (struct scope){0};
}
struct scope scope_of_kernel(struct plan_state *state)
{
    return (struct scope){0};
}
void scope_guard(struct scope *scope)
{
}
struct error *program_compile(const struct probe *probe, struct scope *scope, struct site *site,
                              const struct call_link *link)
{
    site->reads_arguments = site->kind == SITE_KPROBE && !site->offset;
    if (probe->requests.count || probe->condition)
        LATER;
    return NULL;
}
void dies_of_function(struct binary *binary, const char *name, struct dies *found)
{
}
char *die_qualified_name(Dwarf_Die *die)
{
    return NULL;
}
bool die_entry(Dwarf_Die *die, uint64_t *address)
{
    return false;
}
const char *die_file(Dwarf_Die *die)
{
    return NULL;
}
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    return otherwise;
}
struct error *lines_find_points(struct binary *binary, const struct probe *probe,
                                struct points *points)
{
    LATER;
}
uint64_t lines_after_prologue(const struct point *point)
{
    return 0;
}
struct error *returns_add_sites(struct plan *plan, unsigned probe, struct point *point)
{
    LATER;
}
struct error *tracepoints_add_sites(struct plan *plan, unsigned probe)
{
    LATER;
}
struct error *watch_find_points(struct binary *binary, const struct probe *probe,
                                struct points *points)
{
    LATER;
}
struct error *watch_add_site(struct plan *plan, unsigned probe, struct point *point)
{
    LATER;
}
void usdt_find_points(struct binary *binary, const struct probe *probe, struct points *points)
{
}
struct error *usdt_explain_none(struct binary *binary, const struct probe *probe)
{
    LATER;
}
