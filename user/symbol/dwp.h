/* Reads split DWARF from .dwp packages, of DWARF 5 and of GNU's extension to DWARF 4. For the
 * thread that uses the file.
 */
#pragma once

#include <elfutils/libdw.h>

#include "object/elf.h"

struct dwp;

/* Opens every package that may belong to `file`, which has the skeleton units and must outlive the
 * result. There may be none. For `on_host`, see debug_package_paths. */
RETURNS_NONNULL struct dwp *dwp_open(struct elf_file *file, bool on_host);
void dwp_close(struct dwp *dwp);

/* Gives the root DIE of the split unit that has the skeleton's id. It lasts until dwp_close. Each
 * call copies the unit out of its package, so call it once for a unit. False if no package has a
 * readable one. */
bool dwp_find_unit(struct dwp *dwp, Dwarf_Die *skeleton, Dwarf_Die *root);
