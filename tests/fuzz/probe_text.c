/* Probe text: parsed as it is, and then resolved in a fixture. Whatever compiles must stay inside
 * the machine's stack and the value area. */
#include <assert.h>

#include "base/file.h"
#include "event/decode.h"
#include "output/sites.h"
#include "probe/plan/planner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct object *fixture(void)
{
    static struct object *object;
    SCOPED(heap)
    char *path = xformat("%s/probes/values-gcc", getenv("FIXTURES") ?: "build/fixtures");
    if (!object && !succeeded(object_open(OWN_ROOT, path, &object)))
        abort();
    return object;
}

static void check_site(const struct site *site)
{
    int depth = 0;
    VEC_EACH(op, &site->ops) {
        int takes = op->code <= OP_NET      ? 0
                    : op->code <= OP_BUCKET ? 1
                    : op->code <= OP_SWAP   ? 2
                    : op->code < OP_SAVE    ? 1
                                            : 2;
        int leaves = op->code == OP_SWAP ? 2 : op->code < OP_SWAP;
        assert(depth >= takes);
        depth += leaves - takes;
        assert(depth <= MACHINE_DEPTH);
        if (op->code == OP_STORE || op->code == OP_STORE_STRING)
            assert(op->slot + 8 + (op->operand ?: 8) <= site->entry.scratch_size);
    }
    assert(!depth);
    static const uint8_t zeros[MAX_VALUES_SIZE];
    SCOPED(text) struct text values = {0};
    values_decode(site->layout, (struct span){zeros, site->entry.values_size}, NULL, NULL, &values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(heap) char *text = xstrndup((const char *)data, size);
    SCOPED(probe) struct probe *probe = NULL;
    if (!succeeded(probe_parse(text, "app", &probe)) || !probe->object ||
        probe->kind == PLACE_KERNEL)
        return 0;
    /* Whichever file the text names, only the fixture is read. */
    SCOPED(plan) struct plan *plan = NULL;
    SCOPED(points) struct points points = {0};
    if (!succeeded(planner_start(&(struct plan_options){0}, &plan)))
        abort();
    VEC_PUSH(&plan->state->probes, TAKE(probe));
    struct binary *binary = planner_binary(plan->state, fixture());
    if (succeeded(planner_find_in(binary, plan->state->probes.items[0], &points)))
        error_free(sites_add_points(plan, 0, &points));
    VEC_EACH(site, &plan->sites)
        check_site(*site);
    SCOPED(text) struct text description = {0};
    plan_describe(plan, &description);
    return 0;
}
