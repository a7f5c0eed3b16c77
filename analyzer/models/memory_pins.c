/*
 * Finds the blocks that keep free memory resident. glibc shrinks a heap only from its top, so a
 * free span is charged to the live block above it. Other allocators give back any page that is
 * wholly free, so there a block is charged with a page at most.
 */
#include "analyzer/models/memory_process.h"

struct placed_block {
	uint64_t address;
	uint64_t size;
	uint32_t site;
};

typedef VECTOR(struct placed_block) placed_blocks;

static struct error *place_block(void *blocks, const struct range *range)
{
	const struct block *block = &range->block;
	return VECTOR_PUSH((placed_blocks *)blocks,
			   (struct placed_block){ block->address, block->size, live_tag(block) });
}

/* The blocks of one region. */
struct occupants {
	const struct memory_model *model;
	struct memory_process *process;
	const struct resident_region *region;
	const struct placed_block *first;
	const struct placed_block *end;
};

static uint64_t span_below(const struct occupants *occupants, const struct placed_block *block)
{
	const struct resident_region *region = occupants->region;
	uint64_t span = block == occupants->first
				? block->address - region->start
				: excess(block->address - block[-1].address, block[-1].size);
	/* Blocks from before the recording may fill what looks free. */
	const struct resident_region *old =
		regions_find(&occupants->process->old_regions, block->address - span);
	if (old)
		span = excess(block->address, old->end);
	if (span <= BLOCK_OVERHEAD)
		return 0;
	bool shrinks_from_top = region->kind == REGION_BREAK || region->kind == REGION_ARENA;
	return shrinks_from_top ? span : MIN(span, occupants->model->playback->header->page_size);
}

static struct error *charge_region(const struct occupants *occupants, uint64_t *charged)
{
	uint64_t live = 0;
	uint64_t spans = 0;
	for (const struct placed_block *block = occupants->first; block < occupants->end; block++) {
		live = capped_sum(live, block->size);
		spans = capped_sum(spans, span_below(occupants, block));
	}
	/* Some of the free pages were never touched, or have been given back. */
	double resident =
		(double)MIN(excess(occupants->region->heap, live), spans) / (double)MAX(spans, 1);
	for (const struct placed_block *block = occupants->first; block < occupants->end; block++) {
		uint64_t bytes = (uint64_t)(resident * (double)MIN(span_below(occupants, block),
								   MEMORY_LIMIT));
		struct stack_share share = { PART_HEAP_OVERHEAD,
					     heap_site(occupants->model->heap, block->site)->stack,
					     bytes, 1, block->size };
		if (bytes)
			TRY(shares_add(&occupants->process->pins, share));
		*charged = capped_sum(*charged, bytes);
	}
	return NULL;
}

struct error *process_find_pins(const struct memory_model *model, struct memory_process *process)
{
	const struct heap_owner *owner = process_heap(model, process);
	uint64_t overhead = process->usage.parts[PART_HEAP_OVERHEAD];
	shares_reset(&process->pins);
	/* A small overhead is not worth a sort of the blocks. */
	if (!owner || model->heap->sample_interval ||
	    overhead < noticeable_in(process->reading.heap))
		return NULL;
	placed_blocks blocks CLEANUP(vector_deinit) = { 0 };
	TRY(live_visit(&owner->live, place_block, &blocks));
	if (!blocks.count)
		return NULL;
	TRY(SORT_BY_MEMBER(blocks.items, blocks.count, address));

	const struct placed_block *last = blocks.items + blocks.count;
	struct occupants occupants = { model, process, .end = blocks.items };
	uint64_t charged = 0;
	VECTOR_FOR_EACH(region, &process->reading.extents) {
		occupants.region = region;
		while (occupants.end < last && occupants.end->address < region->start)
			occupants.end++;
		occupants.first = occupants.end;
		while (occupants.end < last && occupants.end->address < region->end)
			occupants.end++;
		TRY(charge_region(&occupants, &charged));
	}
	/* The overhead is less than the regions' free bytes if the RSS has fallen since. */
	for (uint32_t id = 0; charged > overhead && id < process->pins.count; id++) {
		struct stack_share *pin = intern_table_row(&process->pins, id);
		pin->bytes = (uint64_t)((double)pin->bytes * (double)overhead / (double)charged);
	}
	return NULL;
}
