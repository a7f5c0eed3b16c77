/* Gives each region of a reading to the heap, to the recorded mappings in it, or to neither. */
#include "analyzer/models/memory_process.h"

/* Each reading pays for a visit to so many blocks, so that a small heap is always surveyed. */
enum { VISITS_PER_READING = 4096 };

struct division {
	const struct memory_model *model;
	struct memory_process *process;
	VECTOR(uint64_t) marks; /* sorted */
	uint64_t last_mapping; /* it may reach into the next region, and is counted once */
};

static void division_deinit(struct division *division)
{
	vector_deinit(&division->marks);
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct error *note_heap_at(struct division *division, uint64_t address)
{
	struct memory_process *process = division->process;
	struct resident_region *region = regions_find(&process->reading.extents, address);
	if (!region)
		return NULL;
	region->is_heap = true;
	if ((region = regions_find(&process->old_regions, address)))
		region->is_heap = true;
	return VECTOR_PUSH(&division->marks, address);
}

/* Marks that lie in no region are dropped, since the allocator has given that memory back. */
static struct error *apply_marks(struct division *division)
{
	struct memory_process *process = division->process;
	division->marks.count = 0;
	MAP_FOR_EACH(mark, &process->marks)
		TRY(note_heap_at(division, mark->value));
	if (division->marks.count < process->marks.count) {
		map_deinit(&process->marks);
		VECTOR_FOR_EACH(address, &division->marks)
			TRY(process_mark_block(process, *address));
	}
	/* Two small regions can share a MiB, and so its one mark. */
	VECTOR_FOR_EACH(region, &process->reading.extents)
		region->is_heap |= region->large != 0;
	VECTOR_SORT(&division->marks, compare_addresses);
	return NULL;
}

static bool has_mark(const struct division *division, const struct block *mapping)
{
	size_t low = 0;
	for (size_t high = division->marks.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (division->marks.items[middle] < mapping->address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < division->marks.count &&
	       division->marks.items[low] - mapping->address < mapping->size;
}

/* The next recorded mapping of the region from *at on that is no allocator's, or NULL. */
static const struct block *next_mapping(const struct division *division,
					const struct resident_region *region, uint64_t *at)
{
	const struct live_owner *owner = process_mappings(division->model, division->process);
	for (const struct range *range;
	     *at < region->end &&
	     (range = range_table_find(&owner->ranges, *at, region->end - *at));) {
		*at = range->block.address + range->block.size;
		if (!has_mark(division, &range->block))
			return &range->block;
	}
	return NULL;
}

static uint64_t overlap(const struct resident_region *region, const struct block *mapping)
{
	return MIN(region->end, mapping->address + mapping->size) -
	       MAX(region->start, mapping->address);
}

static uint64_t portion(uint64_t bytes, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((__uint128_t)bytes * part / whole) : 0;
}

static struct error *share_among_mappings(struct division *division,
					  const struct resident_region *region,
					  enum memory_part part, uint64_t bytes, uint64_t covered)
{
	uint64_t at = region->start;
	for (const struct block *mapping; (mapping = next_mapping(division, region, &at));) {
		bool is_new = mapping->address != division->last_mapping;
		division->last_mapping = mapping->address;
		struct stack_share share = { part, live_tag(mapping),
					     portion(bytes, overlap(region, mapping), covered),
					     is_new, is_new ? mapping->size : 0 };
		TRY(shares_add(&division->process->reading.mappings, share));
	}
	return NULL;
}

static void add_part(struct reading *reading, enum memory_part part, uint64_t bytes)
{
	reading->usage.parts[part] = capped_sum(reading->usage.parts[part], bytes);
}

static void add_proportional(struct reading *reading, enum memory_part part, uint64_t bytes)
{
	reading->usage.proportional[part] = capped_sum(reading->usage.proportional[part], bytes);
}

/*
 * The kernel merges neighbouring mappings into one region, and does not say where in it the pages
 * are. Large blocks are taken to be filled, and what is left is spread evenly.
 */
static struct error *divide_extent(struct division *division, struct resident_region *region)
{
	struct reading *reading = &division->process->reading;
	uint64_t covered = 0;
	uint64_t at = region->start;
	for (const struct block *mapping; (mapping = next_mapping(division, region, &at));)
		covered += overlap(region, mapping);
	uint64_t size = region->end - region->start;
	uint64_t filled = MIN(MIN(region->large, region->resident), size - covered);
	uint64_t mapped = portion(region->resident - filled, covered, size - filled);
	uint64_t rest = region->resident - mapped;
	reading->ambiguous =
		capped_sum(reading->ambiguous, excess(MIN(region->resident, covered),
						      excess(region->resident, size - covered)));

	/* Before Linux 6.7 a stack, too, can merge with a block above it. */
	enum memory_part part = region->kind == REGION_STACKS ? PART_STACKS : PART_ANONYMOUS;
	region->heap = region->is_heap || part != PART_STACKS ? rest : 0;
	add_part(reading, part, mapped);
	if (region->is_heap)
		reading->heap = capped_sum(reading->heap, rest);
	else if (part == PART_STACKS)
		add_part(reading, part, rest);
	else
		reading->unclaimed = capped_sum(reading->unclaimed, rest);
	if (part == PART_STACKS)
		add_proportional(reading, part,
				 portion(region->proportional, region->resident - region->heap,
					 region->resident));
	return share_among_mappings(division, region, part, mapped, covered);
}

static bool is_allocators(enum region_kind kind)
{
	return kind == REGION_BREAK || kind == REGION_ARENA;
}

static bool has_extent(const struct resident_region *region)
{
	return region->start && region->kind <= REGION_STACKS;
}

static void add_sum(struct reading *reading, const struct resident_region *region)
{
	enum memory_part part = region->kind == REGION_FILE	? PART_FILE
				: region->kind == REGION_SHARED ? PART_SHARED
				: region->kind == REGION_STACKS ? PART_STACKS
								: PART_UNKNOWN;
	if (is_allocators(region->kind))
		reading->heap = capped_sum(reading->heap, region->resident);
	else
		add_part(reading, part, region->resident);
	if (part != PART_UNKNOWN)
		add_proportional(reading, part, region->proportional);
}

static struct error *divide(struct division *division)
{
	struct memory_process *process = division->process;
	struct reading *reading = &process->reading;
	reading->usage = (struct usage){ .is_known = true, .is_divided = true };
	reading->heap = reading->unclaimed = reading->ambiguous = division->last_mapping = 0;
	shares_reset(&reading->mappings);
	reading->live = process_weigh_blocks(division->model, process);
	TRY(apply_marks(division));
	VECTOR_FOR_EACH(region, &reading->extents)
		TRY(divide_extent(division, region));
	VECTOR_FOR_EACH(region, &process->arriving) {
		if (!has_extent(region))
			add_sum(reading, region);
		if (region->kind != REGION_FILE && region->kind != REGION_SHARED)
			add_proportional(reading, PART_UNKNOWN, region->proportional);
	}
	/* In a process with a past, it may as well be a block or a mapping from that past. */
	add_part(reading, process->has_past ? PART_UNKNOWN : PART_ANONYMOUS, reading->unclaimed);
	return NULL;
}

/* Memory without a known owner, and blocks without memory, both suggest a block that was missed. */
static uint64_t discrepancy(const struct reading *reading)
{
	return reading->unclaimed + reading->ambiguous + excess(reading->live, reading->heap);
}

static struct error *divide_and_survey(struct division *division)
{
	struct memory_process *process = division->process;
	struct reading *reading = &process->reading;
	const struct heap_owner *owner = process_heap(division->model, process);
	uint64_t blocks = owner ? owner->live.blocks.count : 0;
	process->survey_credit += VISITS_PER_READING;
	reading->is_surveyed = owner && blocks <= process->survey_credit;
	if (!reading->is_surveyed) {
		TRY(divide(division));
		process->surveyed_discrepancy =
			MIN(process->surveyed_discrepancy, discrepancy(reading));
		if (!owner || discrepancy(reading) - process->surveyed_discrepancy <
				      noticeable_in(reading->anonymous))
			return NULL;
	}
	process->survey_credit = excess(process->survey_credit, blocks);
	TRY(process_survey(process, owner));
	TRY(divide(division));
	process->surveyed_discrepancy = discrepancy(reading);
	return NULL;
}

struct error *process_take_reading(const struct memory_model *model, struct memory_process *process,
				   const struct event *end)
{
	struct reading *reading = &process->reading;
	bool is_first = !reading->usage.is_known;
	reading->threads = process->arriving_threads;
	reading->anonymous = end->region.resident_kib * KIB;
	reading->extents.count = 0;
	uint64_t highest = 0;
	VECTOR_FOR_EACH(region, &process->arriving) {
		/* One that is out of order counts as a sum, so that the extents can be searched. */
		if (region->start < highest)
			region->start = 0;
		if (!has_extent(region))
			continue;
		highest = region->end;
		region->is_heap = is_allocators(region->kind);
		TRY(VECTOR_PUSH(&reading->extents, *region));
	}

	struct division division CLEANUP(division_deinit) = { model, .process = process };
	TRY(divide_and_survey(&division));
	reading->usage.time = end->time;
	if (!is_first || !process->has_past)
		return NULL;
	process->old_known = reading->live;
	VECTOR_FOR_EACH(region, &reading->extents)
		TRY(VECTOR_PUSH(&process->old_regions, *region));
	return NULL;
}
