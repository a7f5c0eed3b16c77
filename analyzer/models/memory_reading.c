/* Gives each region of a reading to the heap, to the recorded mappings in it, or to neither. */
#include "analyzer/models/memory_process.h"

/* Each reading pays for a visit to so many blocks, so that a small heap is always surveyed. */
enum { VISITS_PER_READING = 4096 };

struct division {
	const struct memory_model *model;
	struct memory_process *process;
	address_vector marks; /* sorted */
	uint64_t last_mapping; /* it may reach into the next region, and is counted once */
	/* Of the reading before: */
	struct map held;
	uint64_t held_at;
};

static void division_deinit(struct division *division)
{
	vector_deinit(&division->marks);
	map_deinit(&division->held);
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
	return address_vector_sort(&division->marks);
}

static bool has_mark(const struct division *division, const struct block *mapping)
{
	const address_vector *marks = &division->marks;
	size_t next = address_vector_count_below(marks, mapping->address);
	return next < marks->count && marks->items[next] - mapping->address < mapping->size;
}

/* The next recorded mapping of the region from *at on that is no allocator's, or NULL. */
static const struct range *next_mapping(const struct division *division,
					const struct resident_region *region, uint64_t *at)
{
	const struct live_owner *owner = process_mappings(division->model, division->process);
	for (const struct range *range;
	     *at < region->end &&
	     (range = range_table_find(&owner->ranges, *at, region->end - *at));) {
		*at = range->block.address + range->block.size;
		if (!has_mark(division, &range->block))
			return range;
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

/* Whether the reading before had the mapping, and if so, how much of it was resident. */
static bool was_held(const struct division *division, const struct resident_region *region,
		     const struct block *mapping, uint64_t *bytes)
{
	const struct map_entry *held =
		mapping->time <= division->held_at
			? map_find(&division->held, MAX(region->start, mapping->address))
			: NULL;
	*bytes = held ? MIN(held->value, overlap(region, mapping)) : 0;
	return held;
}

/* The recorded mappings in one region. */
struct cover {
	uint64_t size;
	uint64_t held; /* resident at the reading before */
	uint64_t fresh; /* the size of those that have come since */
	uint64_t of_others; /* the size of those from other stacks than the first one's */
};

static struct cover cover_of(const struct division *division, const struct resident_region *region)
{
	struct cover cover = { 0 };
	const struct range *first = NULL;
	uint64_t at = region->start;
	for (const struct range *range; (range = next_mapping(division, region, &at));) {
		uint64_t size = overlap(region, &range->block);
		uint64_t held;
		first = first ?: range;
		cover.size += size;
		cover.fresh += was_held(division, region, &range->block, &held) ? 0 : size;
		cover.held += held;
		cover.of_others += live_tag(&range->block) == live_tag(&first->block) ? 0 : size;
	}
	return cover;
}

/* Each mapping keeps what it held. Growth goes to the new ones first, and then where room is. */
static uint64_t bytes_of_mapping(const struct division *division,
				 const struct resident_region *region, const struct block *mapping,
				 const struct cover *cover, uint64_t bytes)
{
	uint64_t kept = MIN(bytes, cover->held);
	uint64_t to_fresh = MIN(bytes - kept, cover->fresh);
	uint64_t size = overlap(region, mapping);
	uint64_t held;
	if (!was_held(division, region, mapping, &held))
		return portion(to_fresh, size, cover->fresh);
	return portion(kept, held, cover->held) + portion(bytes - kept - to_fresh, size - held,
							  cover->size - cover->fresh - cover->held);
}

static enum memory_part part_of(const struct resident_region *region)
{
	return region->kind == REGION_FILE     ? PART_FILE
	       : region->kind == REGION_SHARED ? PART_SHARED
	       : region->kind == REGION_STACKS ? PART_STACKS
					       : PART_ANONYMOUS;
}

/* Sets *strayed to the bytes of those that only look like threads' stacks, as fibers' do. */
static struct error *share_among_mappings(struct division *division,
					  const struct resident_region *region,
					  const struct cover *cover, uint64_t bytes,
					  uint64_t *strayed)
{
	const struct memory_model *model = division->model;
	struct reading *reading = &division->process->reading;
	uint64_t at = region->start;
	*strayed = 0;
	for (const struct range *range; (range = next_mapping(division, region, &at));) {
		const struct block *mapping = &range->block;
		bool is_new = mapping->address != division->last_mapping;
		division->last_mapping = mapping->address;
		struct stack_share share = { part_of(region), live_tag(mapping),
					     bytes_of_mapping(division, region, mapping, cover,
							      bytes),
					     is_new, is_new ? mapping->size : 0 };
		if (share.part == PART_STACKS) {
			enum mapping_use use = thread_creators_judge(&model->creators,
								     model->playback, share.stack);
			/* A guard that is mapped over a stack leaves it in two pieces. */
			share.count &= use != USE_THREAD || mapping->size > range->whole_size / 2;
			reading->grounds.thread_stacks += use == USE_THREAD ? share.count : 0;
			share.part = use == USE_OTHER ? PART_ANONYMOUS : PART_STACKS;
			*strayed += use == USE_OTHER ? share.bytes : 0;
		}
		TRY(shares_add(&reading->mappings, share));
		TRY(map_set(&reading->held, MAX(region->start, mapping->address), share.bytes));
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

/* How far the resident bytes in a part of some addresses are left open by those in the whole. */
static uint64_t leeway(uint64_t resident, uint64_t part, uint64_t whole)
{
	return MIN(MIN(resident, excess(whole, resident)), part);
}

/*
 * The kernel merges neighbouring mappings into one region, and does not say where in it the pages
 * are. Large blocks are taken to be filled, and the mappings get their proportion of what is left.
 */
static struct error *divide_extent(struct division *division, struct resident_region *region)
{
	struct reading *reading = &division->process->reading;
	struct grounds *grounds = &reading->grounds;
	struct cover cover = cover_of(division, region);
	uint64_t size = region->end - region->start;
	uint64_t filled = MIN(MIN(region->large, region->resident), size - cover.size);
	uint64_t mapped = portion(region->resident - filled, cover.size, size - filled);
	uint64_t rest = region->resident - mapped;
	grounds->ambiguous =
		capped_sum(grounds->ambiguous,
			   leeway(region->resident, MIN(cover.size, size - cover.size), size));
	uint64_t strayed;
	TRY(share_among_mappings(division, region, &cover, mapped, &strayed));

	/* Before Linux 6.7 a stack, too, can merge with a block above it. */
	enum memory_part part = part_of(region);
	region->heap = region->is_heap || part != PART_STACKS ? rest : 0;
	add_part(reading, part, mapped - strayed);
	add_part(reading, PART_ANONYMOUS, strayed);
	if (region->is_heap)
		reading->heap = capped_sum(reading->heap, rest);
	else if (part == PART_STACKS)
		add_part(reading, part, rest);
	else
		grounds->unclaimed = capped_sum(grounds->unclaimed, rest);
	if (part == PART_STACKS)
		add_proportional(reading, part,
				 portion(region->proportional,
					 region->resident - region->heap - strayed,
					 region->resident));
	else
		grounds->mixed =
			capped_sum(grounds->mixed, leeway(mapped, cover.of_others, cover.size));
	return NULL;
}

static bool is_allocators(enum region_kind kind)
{
	return kind == REGION_BREAK || kind == REGION_ARENA;
}

static bool has_extent(const struct resident_region *region)
{
	return region->start && region->kind <= REGION_STACKS;
}

static bool is_private(const struct resident_region *region)
{
	return region->kind != REGION_FILE && region->kind != REGION_SHARED;
}

static void add_sum(struct reading *reading, const struct resident_region *region)
{
	enum memory_part part = part_of(region) == PART_ANONYMOUS ? PART_UNKNOWN : part_of(region);
	if (is_allocators(region->kind))
		reading->heap = capped_sum(reading->heap, region->resident);
	else
		add_part(reading, part, region->resident);
	if (part != PART_UNKNOWN)
		add_proportional(reading, part, region->proportional);
}

/* Files and shared memory hold no blocks, so their addresses only serve to name the mappings. */
static struct error *name_mappings(struct division *division, const struct resident_region *region)
{
	struct cover cover = cover_of(division, region);
	uint64_t bytes = portion(region->resident, cover.size, region->end - region->start);
	return share_among_mappings(division, region, &cover, bytes, &(uint64_t){ 0 });
}

/* Anonymous pages beyond those of the private regions are the written ones of mapped files. */
static void move_written_pages(struct reading *reading, uint64_t private)
{
	struct usage *usage = &reading->usage;
	uint64_t written = MIN(excess(reading->anonymous, private), usage->parts[PART_FILE]);
	uint64_t share = portion(usage->proportional[PART_FILE], written, usage->parts[PART_FILE]);
	usage->parts[PART_FILE] -= written;
	usage->proportional[PART_FILE] -= share;
	add_proportional(reading, PART_UNKNOWN, share);
	reading->grounds.unclaimed = capped_sum(reading->grounds.unclaimed, written);
}

static struct error *divide(struct division *division)
{
	struct memory_process *process = division->process;
	struct reading *reading = &process->reading;
	reading->usage = (struct usage){ .is_known = true, .is_divided = true };
	reading->grounds = (struct grounds){ .threads = process->arriving_threads };
	reading->heap = division->last_mapping = 0;
	shares_reset(&reading->mappings);
	map_deinit(&reading->held);
	reading->live = process_weigh_blocks(division->model, process);
	TRY(apply_marks(division));
	VECTOR_FOR_EACH(region, &reading->extents)
		TRY(divide_extent(division, region));
	uint64_t private = 0;
	VECTOR_FOR_EACH(region, &process->arriving) {
		if (!has_extent(region))
			add_sum(reading, region);
		if (is_private(region)) {
			private = capped_sum(private, region->resident);
			add_proportional(reading, PART_UNKNOWN, region->proportional);
		} else if (region->start) {
			TRY(name_mappings(division, region));
		}
	}
	move_written_pages(reading, private);
	/* In a process with a past, it may as well be a block or a mapping from that past. */
	add_part(reading, process->has_past ? PART_UNKNOWN : PART_ANONYMOUS,
		 reading->grounds.unclaimed);
	return NULL;
}

/* Memory without a known owner, and blocks without memory, both suggest a block that was missed. */
static uint64_t discrepancy(const struct reading *reading)
{
	return reading->grounds.unclaimed + reading->grounds.ambiguous +
	       excess(reading->live, reading->heap);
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
	reading->anonymous = end->region.resident_kib * KIB;
	reading->extents.count = 0;
	uint64_t highest = 0;
	VECTOR_FOR_EACH(region, &process->arriving) {
		/* One that is out of order counts as a sum, so that the extents can be searched. */
		if (region->start < highest)
			region->start = 0;
		highest = region->start ? region->end : highest;
		if (!has_extent(region))
			continue;
		region->is_heap = is_allocators(region->kind);
		TRY(VECTOR_PUSH(&reading->extents, *region));
	}

	struct division division CLEANUP(division_deinit) = { model, process, .held = reading->held,
							      .held_at = reading->usage.time };
	reading->held = (struct map){ 0 };
	TRY(divide_and_survey(&division));
	reading->usage.time = end->time;
	if (!is_first || !process->has_past)
		return NULL;
	process->old_known = reading->live;
	VECTOR_FOR_EACH(region, &reading->extents)
		TRY(VECTOR_PUSH(&process->old_regions, *region));
	return NULL;
}
