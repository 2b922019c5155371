/* Rows for code that has no unwind information, from its instructions.
 *
 * Start-up stubs, PLTs, hand-written assembly and all of musl are such code, and most of it keeps
 * no frame pointer. From each address where a function is known to start, every path is followed
 * and the depth of the stack is noted. The result counts only if the function is well-formed: paths
 * agree where they meet, and each return finds the stack as the call left it.
 */
#pragma once

#include "object/elf.h"
#include "unwind/row.h"

#define MAX_WHOLE_GAP (1 << 20) /* the most code that is analysed at once */

struct inference;

/* The result must not outlive the file. */
RETURNS_NONNULL struct inference *inference_new(struct elf_file *file);
void inference_free(struct inference *inference);

/* Whether the gap between two functions only aligns the second. With `by_size`, its size may
 * decide, which spares reading every page of a very large file. */
bool infer_is_padding(struct inference *inference, struct range gap, bool by_size);
/* Gives rows for all of `wanted`, from an analysis of `gap`, the code around it. */
void infer_rows(struct inference *inference, struct range gap, bool is_plt, struct range wanted,
                const struct row_sink *sink);
