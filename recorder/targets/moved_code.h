/*
 * Code that a program has moved onto anonymous or huge pages, at the same address. The kernel then
 * no longer names its file, but the file's other mappings do.
 */
#pragma once

#include "recorder/system/procfs.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/address_space.h"

/* As procfs_visit_code, but moved code is given as the part of its file that it was. */
MUST_CHECK struct error *moved_code_visit(uint32_t tid, code_region_visitor *visit, void *context);

/*
 * Whether newly reported code only takes the place of a module's own, and that module stays.
 * `program` is the path of the process's executable.
 */
bool moved_code_is_known(const struct address_space *space, const char *program, uint32_t tid,
			 const struct code_region *code, uint64_t time);
