/* Plans return probes.
 *
 * The kernel's uretprobe swaps the return address for one of its own. That breaks whatever reads
 * the stack: Go's collector, exceptions, coroutines. So a user function gets a plain breakpoint on
 * each return instruction that it can reach, and a uretprobe only where those cannot all be found
 * and nothing in the traced programs could notice, or where the probe asks for one.
 */
#pragma once

#include "probe/plan/planner.h"

/* `point` is the entry of a function. Each also adds a silent site there if the return needs one.
 */
MUST_CHECK struct error *returns_add_kernel(struct planner *planner, struct point *point);
MUST_CHECK struct error *returns_add_user(struct planner *planner, struct point *point);
