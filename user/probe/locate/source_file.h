/* Finds and reads the source files that DWARF names. */
#pragma once

#include "probe/locate/binary.h"

/* Appends the file's lines; none if it cannot be found. It is looked for in the binary's root, and
 * by ever shorter tails of its path under each --debug-dir and the current folder. */
void source_file_read(const struct binary *binary, const char *file, struct strings *lines);
