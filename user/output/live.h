/* The live view of `count -i` on a terminal. */
#pragma once

#include "output/printer.h"

/* Takes the file, a terminal. Redraws the top stacks at each interval, and ends with the counts of
 * the whole run, for which it holds every distinct stack. */
RETURNS_NONNULL struct sink *output_open_live(struct outfile *file, struct view view);
