/* What the dynamic loader puts into a module's GOT. */
#pragma once

#include "common/elf_file.h"

/* The name of the function whose address goes into this slot, or NULL. */
const char *import_name(struct elf_file *file, uint64_t slot);

/* Whether the module takes a symbol of this name from another. */
bool is_imported(struct elf_file *file, const char *name);
