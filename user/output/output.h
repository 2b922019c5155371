/* The sink that prints events, or their counts, in a format. */
#pragma once

#include "output/format.h"

/* Takes the file. Adds up equal stacks if `counting`, or if the format needs that; those are held
 * until the end of the interval or of the run. A live run is taken to start with this call. */
RETURNS_NONNULL struct sink *output_open(const struct format *format, struct outfile *file,
                                         struct view view, bool counting);
