#pragma once

#include "capture/load/programs.h"
#include "capture/target/targets.h"

/* Decides which programs a run needs and how they are set up. Fails if the kernel lacks a kind of
 * probe that the plan has. */
MUST_CHECK struct error *load_config_decide(const struct request *request,
                                            const struct targets *targets, const struct plan *plan,
                                            struct load_config *config);
