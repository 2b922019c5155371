/* Finds programs and libraries as a target's shell and dynamic loader would, inside its root. */
#pragma once

#include "object/object.h"

/* Appends the program, its interpreter and all that DT_NEEDED leads to, the program first. Follows
 * a #! line. A name with no slash is looked for in PATH. What cannot be found is left out. */
void loader_closure(int root, const char *program, struct objects *objects);
/* Appends the libraries that those in `objects` need and that are not among them. */
void loader_add_needed(int root, struct objects *objects);

/* Whether a name as typed, such as "libc" or "/bin/ls", stands for the file at that path. */
bool loader_name_matches(const char *name, const char *path);
/* The object that a name stands for. Those that are `loaded`, program first, take precedence. */
MUST_CHECK struct error *loader_find(int root, const struct objects *loaded, const char *name,
                                     struct object **object);
