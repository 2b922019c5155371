/* Code that a program has copied from its file into other memory at the same address, as node,
 * MySQL and PHP do to have it on huge pages. A breakpoint that was in the code is copied with it,
 * and kills the process; one that is set later never reaches the copy.
 */
#pragma once

#include "process/snapshot.h"

#define COMPARED_SIZE 4096

enum comparison {
    CODE_SAME,
    CODE_DIFFERS,
    CODE_UNSEEN /* the process is gone, or its memory cannot be read */
};

/* Whether some of a file's code would lie in a range of its offsets. */
bool moved_text_overlaps_code(const struct object *object, uint64_t offset, uint64_t size);
/* Compares the COMPARED_SIZE bytes around an address of a MAPPING_MOVED with its file.
 * May wait for the process and the file. */
enum comparison moved_text_compare(uint32_t pid, const struct mapping *mapping, uint64_t address);
/* The option by which a command is certain to move its program's code, or NULL. The command is
 * taken to get this process's environment. */
const char *moved_text_foreseen(const struct object *program, char *const *command);
