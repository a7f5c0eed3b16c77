/* A thread's cache, the tcache, is a block with a count for each list and then the lists' heads. */
#pragma once

#include "recorder/sources/scan/glibc/walk.h"

struct cache_layout {
	uint64_t chunk_size;
	uint8_t list_count;
	uint8_t count_size;
	bool counts_room; /* what is counted is how many more chunks a list may take */
};

/* The layout of the cache that a chunk of this size could be, or NULL. */
static inline const struct cache_layout *cache_layout_of(uint64_t size)
{
	static const struct cache_layout layouts[] = {
		{ 0x250, 64, 1, false }, /* from 2.26 on */
		{ 0x290, 64, 2, false }, /* from 2.30 on */
		{ 0x300, 76, 2, true }, /* from 2.42 on */
		{ 0x310, 76, 2, true }, /* 2.43 sometimes asks for 8 bytes more */
	};

	for (size_t index = 0; index < ARRAY_LENGTH(layouts); index++) {
		/* malloc hands out a larger chunk whole if the rest would be too small for one. */
		if (size - layouts[index].chunk_size < SMALLEST_CHUNK)
			return &layouts[index];
	}
	return NULL;
}
