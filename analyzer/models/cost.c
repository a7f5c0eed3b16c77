#include "analyzer/models/cost.h"

#include "analyzer/models/heap.h"

#define OF_MEMORY(its_sum, its_unit) .is_memory = true, .sum = (its_sum), .unit = (its_unit)

const struct cost_row cost_rows[COST_COUNT] = {
	[COST_CPU] = { "cpu", "CPU", "samples", "cpu", .sources = SOURCE_CPU },
	[COST_OFF_CPU] = { "off-cpu", "Off-CPU", "samples", "off_cpu", .sources = SOURCE_OFF_CPU },
	[COST_WALL] = { "wall", "Wall time", "samples", "wall",
			.sources = SOURCE_CPU | SOURCE_OFF_CPU },
	[COST_LEAKED] = { "leaked", "Leaked", "inuse_objects", "inuse_space",
			  OF_MEMORY(SUM_LEAKED, UNIT_BYTES), .heap_features = HEAP_LEAKS },
	[COST_PEAK] = { "peak", "Peak", "inuse_objects", "inuse_space",
			OF_MEMORY(SUM_PEAK, UNIT_BYTES), .heap_features = HEAP_PEAK,
			.cumulative = true },
	[COST_ALLOCATED] = { "allocated", "Allocated", "alloc_objects", "alloc_space",
			     OF_MEMORY(SUM_ALLOCATED, UNIT_BYTES) },
	[COST_ALLOCATIONS] = { "allocations", "Allocations", "alloc_objects", NULL,
			       OF_MEMORY(SUM_ALLOCATED, UNIT_COUNT) },
	[COST_TEMPORARY] = { "temporary", "Temporary", "temporary_objects", NULL,
			     OF_MEMORY(SUM_TEMPORARY, UNIT_COUNT),
			     .heap_features = HEAP_TEMPORARY },
	[COST_GROWING] = { "growing", "Growing", "inuse_objects", "inuse_space",
			   OF_MEMORY(SUM_LEAKED, UNIT_BYTES), .heap_features = HEAP_LEAKS },
	[COST_LOST] = { "lost", "Lost", "inuse_objects", "inuse_space",
			OF_MEMORY(SUM_LEAKED, UNIT_BYTES), .heap_features = HEAP_LEAKS },
};

const char *cost_name(unsigned cost)
{
	return cost < COST_COUNT ? cost_rows[cost].name : NULL;
}
