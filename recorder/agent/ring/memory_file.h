/* Where the rings lie in the memory file that a process image shares with the recorder. */
#pragma once

#include "recorder/agent/protocol.h"
#include "recorder/agent/ring/area.h"

static_assert(sizeof(struct preload_memory) % alignof(struct ring_area) == 0,
	      "the area follows with no padding");

static inline struct ring_area *preload_ring_area(struct preload_memory *memory)
{
	return (struct ring_area *)(memory + 1);
}

static inline size_t preload_memory_size(size_t block_count)
{
	return sizeof(struct preload_memory) + ring_area_size(block_count);
}
