/* Writes recordings. */
#pragma once

#include "event/event.h"
#include "event/outfile.h"

/* A sink that saves single hits as a recording. Takes the file, and writes its header at once.
 * From here on, symbolizers give symbols only, so that recording reads no DWARF. */
MUST_CHECK struct error *writer_open(struct outfile *file, struct sink **sink);
