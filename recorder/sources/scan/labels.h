/*
 * A block's *label* says which others it is like: those of its C++ type, or else those of its
 * allocating call or of its size. Calls serve only where every block has one.
 */
#pragma once

#include "recorder/sources/scan/blocks.h"
#include "recorder/sources/scan/types.h"

/* A label is a number in `struct types`, or else one of these bits with another number. */
#define LABEL_OF_CALL (UINT32_C(1) << 31)
#define LABEL_OF_SIZE (UINT32_C(1) << 30)

static inline uint32_t label_type(uint32_t label)
{
	return label & (LABEL_OF_CALL | LABEL_OF_SIZE) ? 0 : label;
}

/* Points *labels at one for each block. */
MUST_CHECK struct error *labels_find(const struct scanned_blocks *blocks, struct types *types,
				     uint32_t **labels);
