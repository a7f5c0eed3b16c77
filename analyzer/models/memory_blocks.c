/*
 * Where a process's blocks lie. An allocator's own mappings are not recorded, so its regions are
 * known by the blocks in them: those that the heap model shows, and those that a survey finds.
 */
#include "analyzer/models/memory_process.h"

#define MARK_SPACING MIB
/* From this size on, allocators map blocks by themselves, and programs leave parts untouched. */
#define LARGE_BLOCK (128 * KIB)

struct error *process_mark_block(struct memory_process *process, uint64_t address)
{
	return map_set(&process->marks, address / MARK_SPACING, address);
}

void process_unmark(struct memory_process *process, uint64_t address, uint64_t size)
{
	/* A mark of 0 lies in no region, and the next reading removes it. */
	if (size / MARK_SPACING > process->marks.capacity) {
		MAP_FOR_EACH(mark, &process->marks)
			mark->value = mark->value - address < size ? 0 : mark->value;
		return;
	}
	for (uint64_t step = 0; step <= size / MARK_SPACING + 1; step++) {
		struct map_entry *mark = map_find(&process->marks, address / MARK_SPACING + step);
		if (mark && mark->value - address < size)
			mark->value = 0;
	}
}

struct resident_region *regions_find(const region_vector *extents, uint64_t address)
{
	for (size_t low = 0, high = extents->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct resident_region *region = &extents->items[middle];
		if (address < region->start)
			high = middle;
		else if (address >= region->end)
			low = middle + 1;
		else
			return region;
	}
	return NULL;
}

struct survey {
	struct memory_process *process;
	uint64_t last_marked;
};

static struct error *survey_block(void *context, const struct range *range)
{
	struct survey *survey = context;
	const struct block *block = &range->block;
	if (block->size >= LARGE_BLOCK)
		TRY(VECTOR_PUSH(&survey->process->large_blocks, *block));
	if (block->address / MARK_SPACING == survey->last_marked)
		return NULL;
	survey->last_marked = block->address / MARK_SPACING;
	return process_mark_block(survey->process, block->address);
}

struct error *process_survey(struct memory_process *process, const struct heap_owner *owner)
{
	process->large_blocks.count = 0;
	return live_visit(&owner->live, survey_block, &(struct survey){ process, UINT64_MAX });
}

static bool is_live(const struct heap_owner *owner, const struct block *block)
{
	const struct block_node *node = block_table_find(&owner->live.blocks, block->address);
	return node && node->size == block->size;
}

uint64_t process_weigh_blocks(const struct memory_model *model, struct memory_process *process)
{
	const struct heap_owner *owner = process_heap(model, process);
	if (!owner)
		return 0;
	region_vector *extents = &process->reading.extents;
	VECTOR_FOR_EACH(region, extents)
		region->large = 0;
	VECTOR_FOR_EACH(block, &process->large_blocks) {
		struct resident_region *region = regions_find(extents, block->address);
		if (region && is_live(owner, block))
			region->large = capped_sum(region->large,
						   MIN(block->size, region->end - block->address));
	}
	uint64_t live = MIN(owner->live_bytes, MEMORY_LIMIT);
	VECTOR_FOR_EACH(region, extents)
		live = excess(live, excess(region->large, region->resident));
	return live;
}
