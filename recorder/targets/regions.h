/* Works out which module a stretch of executable memory belongs to. */
#pragma once

#include "recorder/pipeline/pipeline.h"
#include "recorder/system/procfs.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/address_space.h"

/*
 * Describes code that thread `tid` had mapped at `time`. The caller releases the region's binary. A
 * file that cannot be read is no error: its module says so, and *problem is set to a warning.
 */
MUST_CHECK struct error *region_describe(struct binaries *binaries, uint32_t tid,
					 const struct code_region *code, uint64_t time,
					 struct region *region, struct error **problem);

/* Adds the region to the trace's mappings. Most get there only once a frame lies in them. */
MUST_CHECK struct error *region_record(struct pipeline *pipeline, uint32_t image,
				       struct region *region);

/* A module's suppressions hold wherever it is mapped, so this records the regions of such ones. */
MUST_CHECK struct error *regions_record_suppressing(struct pipeline *pipeline, uint32_t image,
						    struct address_space *space);
