/* Demangling of untrusted names, within limits of size and time. */
#pragma once

#include <stdbool.h>

/* The C++ or Rust name that a symbol stands for, or NULL if it is not mangled or would take too
 * long. A suffix such as ".cold" is kept. The caller frees it. */
char *demangle(const char *symbol, bool with_parameters);
