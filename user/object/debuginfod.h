/* Downloads debug files through libdebuginfod, which is loaded on first use. */
#pragma once

#include "object/elf.h"

bool debuginfod_is_configured(void);
/* Gives the path of the file in the client's cache. Reports progress as it goes, and gives up when
 * the user interrupts or the server is silent for DEBUGINFOD_TIMEOUT seconds (10 by default). After
 * either, this run asks no more; and for ten minutes no run waits for the same silent servers.
 */
MUST_CHECK struct error *debuginfod_fetch(const struct build_id *id, const char *name, char **path);
/* Whether a call of debuginfod_fetch is under way. Safe in a signal handler. */
bool debuginfod_is_fetching(void);
