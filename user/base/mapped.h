/* Protection for files that are mapped into memory. */
#pragma once

/* A target may cut a file short while stacktap has it mapped. After this call the part that is gone
 * reads as zeros, where it would have raised SIGBUS. */
void survive_truncated_files(void);
