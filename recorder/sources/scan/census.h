/* Adds a scan's blocks up by class, size and C++ type. */
#pragma once

#include "format/live/checkpointer.h"
#include "recorder/sources/scan/blocks.h"

/* Appends the records. A type's label is its number in `struct types`. */
MUST_CHECK struct error *census_count(const struct scanned_blocks *blocks, const uint8_t *classes,
				      const uint32_t *labels, event_vector *records);
