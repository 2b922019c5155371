/* Advice on which package holds a debug file. The caller frees the strings. */
#pragma once

#include "object/object.h"

/* One line on how to get an object's debug file on this distribution. */
RETURNS_NONNULL char *package_advice(const struct object *object);
/* How to install a kernel's debug files, given the text of /etc/os-release. */
RETURNS_NONNULL char *package_for_kernel(const char *os_release, const char *kernel_release);
