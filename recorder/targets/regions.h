/* Works out which module a stretch of executable memory belongs to. */
#pragma once

#include "recorder/system/procfs.h"
#include "recorder/targets/address_space.h"

/*
 * Describes code that thread `tid` had mapped at `time`. The caller releases the region's binary. A
 * file that cannot be read is no error: its module says so, and *problem is set to a warning.
 */
MUST_CHECK struct error *region_describe(struct binaries *binaries, uint32_t tid,
					 const struct code_region *code, uint64_t time,
					 struct region *region, struct error **problem);
