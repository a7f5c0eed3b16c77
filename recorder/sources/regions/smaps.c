#include "recorder/sources/regions/smaps.h"

#include "common/units.h"
#include "recorder/system/memory_map.h"
#include "recorder/system/procfs.h"

/* glibc reserves this much at an aligned address, and makes it writable from the start on. */
#define ARENA_SIZE (64 * MIB)
#define LARGEST_GUARD (64 * KIB)
/* A stack that holds more stays a region of its own, so that the right thread is blamed. */
#define DEEP_STACK_KIB 256
/* A file or a shared segment that holds as much keeps its address, so that it can be named. */
#define NAMED_AREA_KIB 1024

struct parser {
	memory_map areas;
	uint64_t anonymous_kib;
	uint64_t last_stack_size; /* 0 if no other may join it */
	uint64_t last_stack_end;
	struct event sums[REGION_KIND_COUNT];
	region_records extents;
};

static void parser_deinit(struct parser *parser)
{
	memory_map_deinit(&parser->areas);
	vector_deinit(&parser->extents);
}

static enum region_kind kind_of(const struct area *area)
{
	static const enum region_kind kinds[] = { [AREA_ANONYMOUS] = REGION_ANONYMOUS,
						  [AREA_BREAK] = REGION_BREAK,
						  [AREA_MAIN_STACK] = REGION_STACKS,
						  [AREA_SHARED_MEMORY] = REGION_SHARED,
						  [AREA_FILE] = REGION_FILE };

	return kinds[area->kind];
}

static bool is_reserve(const struct area *area)
{
	return area->kind == AREA_ANONYMOUS && area_is_inaccessible(area);
}

/* An arena can have merged with a mapping below it, such as one of the agent's. */
static bool is_arena(const struct area *area, const struct area *above)
{
	if (!area->is_unreserved || roundup(area->start, ARENA_SIZE) >= area->end)
		return false;
	if (area->end % ARENA_SIZE == 0)
		return area->start % ARENA_SIZE == 0;
	return above && above->start == area->end && is_reserve(above) &&
	       above->end >= roundup(area->end, ARENA_SIZE);
}

static bool is_guard_of(const struct area *below, const struct area *area)
{
	return below && below->end == area->start && is_reserve(below) &&
	       below->end - below->start <= LARGEST_GUARD && !below->is_unreserved;
}

static uint32_t saturated(uint64_t kib)
{
	return MIN(kib, UINT32_MAX);
}

static void add_to(struct event *sum, const struct event *record)
{
	sum->region.size += record->region.size;
	sum->region.resident_kib =
		saturated((uint64_t)sum->region.resident_kib + record->region.resident_kib);
	sum->region.proportional_kib =
		saturated((uint64_t)sum->region.proportional_kib + record->region.proportional_kib);
}

/* Thousands of stacks mostly lie side by side, and so take a few records. */
static struct error *add_stack(struct parser *parser, const struct event *stack)
{
	region_records *extents = &parser->extents;
	uint64_t size = stack->region.resident_kib < DEEP_STACK_KIB ? stack->region.size : 0;
	bool joins = size && size == parser->last_stack_size &&
		     stack->region.address == parser->last_stack_end;
	parser->last_stack_size = size;
	parser->last_stack_end = stack->region.address + stack->region.size;
	if (!joins)
		return VECTOR_PUSH(extents, *stack);
	add_to(&extents->items[extents->count - 1], stack);
	return NULL;
}

/*
 * The pages that a process has written in a private mapping of a file are anonymous. An area has
 * one extent, so it counts as anonymous if most of its pages are, and the others go to the files.
 */
static struct error *add_backed_area(struct parser *parser, const struct area *area,
				     struct event *record)
{
	uint64_t written = MIN(area->anonymous_kib, record->region.resident_kib);
	if (area->kind == AREA_FILE && written > area->resident_kib / 2) {
		struct event clean = { .region.resident_kib =
					       record->region.resident_kib - written };
		clean.region.proportional_kib = (uint64_t)record->region.proportional_kib *
						clean.region.resident_kib /
						record->region.resident_kib;
		add_to(&parser->sums[REGION_FILE], &clean);
		record->region_kind = REGION_ANONYMOUS;
		record->region.resident_kib = written;
		record->region.proportional_kib -= clean.region.proportional_kib;
	}
	return VECTOR_PUSH(&parser->extents, *record);
}

static struct error *add_area(struct parser *parser, const struct area *below,
			      const struct area *area, const struct area *above)
{
	struct event record = {
		.kind = EVENT_REGION,
		.region_kind = kind_of(area),
		.region = { area->start, area->end - area->start, saturated(area->resident_kib),
			    saturated(area->proportional_kib) },
	};
	if (area->kind == AREA_BREAK)
		return VECTOR_PUSH(&parser->extents, record);
	if ((area->kind == AREA_FILE || area->kind == AREA_SHARED_MEMORY) &&
	    area->resident_kib >= NAMED_AREA_KIB)
		return add_backed_area(parser, area, &record);
	if (area->kind != AREA_ANONYMOUS || (!area->is_writable && !area->resident_kib)) {
		add_to(&parser->sums[kind_of(area)], &record);
		return NULL;
	}
	if (is_arena(area, above)) {
		record.region_kind = REGION_ARENA;
	} else if (is_guard_of(below, area) && !below->resident_kib && !area->is_unreserved) {
		record.region_kind = REGION_STACKS;
		record.region.address = below->start;
		record.region.size = area->end - below->start;
		return add_stack(parser, &record);
	}
	return VECTOR_PUSH(&parser->extents, record);
}

static int compare_by_worth(const void *left_record, const void *right_record)
{
	const struct event *left = left_record;
	const struct event *right = right_record;
	return COMPARE(right->region.resident_kib, left->region.resident_kib)
		       ?: COMPARE(left->region.address, right->region.address);
}

static int compare_by_address(const void *left, const void *right)
{
	return COMPARE(((const struct event *)left)->region.address,
		       ((const struct event *)right)->region.address);
}

static void cap_extents(struct parser *parser)
{
	region_records *extents = &parser->extents;
	if (extents->count > MOST_EXTENTS)
		VECTOR_SORT(extents, compare_by_worth);
	while (extents->count > MOST_EXTENTS) {
		const struct event *record = &extents->items[--extents->count];
		add_to(&parser->sums[record->region_kind], record);
	}
	VECTOR_SORT(extents, compare_by_address);
}

static struct error *put_records(struct parser *parser, uint64_t running_threads,
				 region_records *records)
{
	struct event begin = { .kind = EVENT_REGION,
			       .region_kind = REGION_BEGIN,
			       .region.size = running_threads };
	TRY(VECTOR_PUSH(records, begin));
	VECTOR_FOR_EACH(extent, &parser->extents)
		TRY(VECTOR_PUSH(records, *extent));
	for (int kind = 0; kind < REGION_KIND_COUNT; kind++) {
		struct event sum = parser->sums[kind];
		sum.kind = EVENT_REGION;
		sum.region_kind = kind;
		if (sum.region.resident_kib)
			TRY(VECTOR_PUSH(records, sum));
	}
	uint32_t anonymous = saturated(parser->anonymous_kib);
	struct event end = { .kind = EVENT_REGION,
			     .region_kind = REGION_END,
			     .region = { 0, records->count - 1, anonymous, anonymous } };
	return VECTOR_PUSH(records, end);
}

struct error *smaps_parse(FILE *file, uint64_t running_threads, region_records *records)
{
	struct parser parser CLEANUP(parser_deinit) = { 0 };
	records->count = 0;
	TRY(memory_map_parse(file, &parser.areas));
	if (!parser.areas.count)
		return NULL;

	const struct area *below = NULL;
	VECTOR_FOR_EACH(area, &parser.areas) {
		const struct area *above =
			area + 1 < parser.areas.items + parser.areas.count ? area + 1 : NULL;
		/* A region that grows while the file is read is listed again, at its new size. */
		bool is_repeated = above && above->start < area->end;
		parser.anonymous_kib += is_repeated ? 0 : area->anonymous_kib;
		if (!area->is_reels && !is_repeated)
			TRY(add_area(&parser, below, area, above));
		below = area;
	}
	cap_extents(&parser);
	return put_records(&parser, running_threads, records);
}

struct error *smaps_read(uint32_t tid, region_records *records)
{
	FILE *file AUTO_FCLOSE = procfs_open(tid, "smaps");
	uint64_t threads;
	records->count = 0;
	if (!file || !procfs_status_number(tid, "Threads", &threads))
		return NULL;
	TRY(smaps_parse(file, threads, records));
	/* The file just ends if the process dies, which would pass for a smaller process. */
	if (procfs_is_exiting(tid))
		records->count = 0;
	return NULL;
}
