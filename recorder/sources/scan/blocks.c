#include "recorder/sources/scan/blocks.h"

#include <errno.h>

#include "common/units.h"
#include "recorder/sources/scan/threads.h"

void scanned_blocks_deinit(struct scanned_blocks *blocks)
{
	vector_deinit(&blocks->spans);
	vector_deinit(&blocks->origins);
	vector_deinit(&blocks->slack);
	vector_deinit(&blocks->unjudged);
	vector_deinit(&blocks->allocator_memory);
	glibc_heap_deinit(&blocks->glibc);
	error_destroy(TAKE(blocks->walk_failure));
}

struct error *scanned_blocks_walk(struct scanned_blocks *blocks, const struct subject *subject)
{
	word_list pointers CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(thread, &subject->threads)
		TRY(VECTOR_PUSH(&pointers, thread->pointer));
	struct glibc_clues clues = { &subject->modules.malloc_data, pointers.items,
				     pointers.count };
	struct error *error = clues.data->count
				      ? glibc_heap_walk(&subject->snapshot, &clues, &blocks->glibc)
				      : NULL;
	if (error && error_number(error) == ENOMEM)
		return error;
	blocks->walk_failure = error;
	blocks->is_walked = blocks->glibc.blocks.count;
	return NULL;
}

/* Lays two lists that are sorted by address over each other. */
struct overlay {
	struct scanned_blocks *blocks;
	const struct recorded_block *next;
	const struct recorded_block *end;
	bool keeps_slack;
	span_list pools; /* blocks from which a program's own allocator hands out others */
};

static void overlay_deinit(struct overlay *overlay)
{
	vector_deinit(&overlay->pools);
}

static struct error *add_block(struct overlay *overlay, struct span span, uint32_t origin,
			       uint64_t slack)
{
	struct scanned_blocks *blocks = overlay->blocks;
	blocks->foreign_count += (origin & ORIGIN_IS_FOREIGN) != 0;
	TRY(VECTOR_PUSH(&blocks->spans, span));
	TRY(VECTOR_PUSH(&blocks->origins, origin));
	return overlay->keeps_slack ? VECTOR_PUSH(&blocks->slack, MIN(slack, UINT16_MAX)) : NULL;
}

static uint32_t origin_of(const struct recorded_block *block)
{
	return (block->stack + 1) | (block->is_by_new ? ORIGIN_IS_BY_NEW : 0);
}

static bool starts_before(const struct overlay *overlay, const struct recorded_block *block,
			  uint64_t address)
{
	return block < overlay->end && block->span.start < address;
}

/*
 * Takes the recorded blocks that are no chunk of glibc's. Unless they are in a pool, those within
 * its heap have been freed unseen.
 */
static struct error *add_foreign_before(struct overlay *overlay, uint64_t address, bool is_in_pool)
{
	const span_list *glibc = &overlay->blocks->glibc.memory;
	for (; starts_before(overlay, overlay->next, address); overlay->next++) {
		const struct recorded_block *block = overlay->next;
		bool may_be_freed =
			block->is_doubtful || (!is_in_pool && spans_find(glibc, block->span.start));
		bool holds_others =
			!may_be_freed && starts_before(overlay, block + 1, block->span.end);
		if (holds_others)
			TRY(VECTOR_PUSH(&overlay->pools, block->span));
		TRY(may_be_freed || holds_others
			    ? VECTOR_PUSH(&overlay->blocks->unjudged, block->span.start)
			    : add_block(overlay, block->span, origin_of(block) | ORIGIN_IS_FOREIGN,
					0));
	}
	return NULL;
}

static bool is_pool(const struct overlay *overlay, struct span chunk)
{
	for (const struct recorded_block *block = overlay->next;
	     starts_before(overlay, block, chunk.end); block++) {
		if (block->span.start > chunk.start && !block->is_doubtful)
			return true;
	}
	return false;
}

/* Stale pointers lie in a chunk's slack, so the recorded size is used wherever there is one. */
static struct error *add_chunk(struct overlay *overlay, struct span chunk)
{
	TRY(add_foreign_before(overlay, chunk.start, false));
	if (is_pool(overlay, chunk)) {
		TRY(VECTOR_PUSH(&overlay->pools, chunk));
		return add_foreign_before(overlay, chunk.end, true);
	}
	const struct recorded_block *block = overlay->next;
	if (!starts_before(overlay, block, chunk.start + 1) || block->span.end > chunk.end)
		return add_block(overlay, chunk, 0, 0);
	overlay->next++;
	struct span span = block->is_doubtful ? chunk : block->span;
	return add_block(overlay, span, origin_of(block), chunk.end - span.end);
}

static struct error *lay_over(struct overlay *overlay)
{
	struct scanned_blocks *blocks = overlay->blocks;
	span_list chunks CLEANUP(vector_deinit) = blocks->glibc.blocks;
	blocks->glibc.blocks = (span_list){ 0 };
	if (overlay->next == overlay->end) {
		blocks->spans = chunks;
		chunks = (span_list){ 0 };
		return VECTOR_EXTEND(&blocks->origins, blocks->spans.count);
	}
	VECTOR_FOR_EACH(chunk, &chunks)
		TRY(add_chunk(overlay, *chunk));
	return add_foreign_before(overlay, UINT64_MAX, false);
}

/*
 * No less than jemalloc, tcmalloc or mimalloc gives. Small classes lie at most a quarter apart, and
 * large ones four to an octave, but mimalloc rounds some sizes to its slices.
 */
static uint64_t largest_usable_size(uint64_t size)
{
	if (size <= 32 * KIB)
		return size + size / 4 + 16;
	uint64_t step = (UINT64_C(1) << (63 - __builtin_clzll(size))) / 4;
	uint64_t slice = size > 512 * KIB ? 512 * KIB : size > 128 * KIB ? 64 * KIB : 8 * KIB;
	step = MAX(step, slice);
	return roundup(size, step);
}

uint64_t scanned_blocks_slack(const struct scanned_blocks *blocks, size_t block)
{
	if (!blocks->slack.count)
		return 0;
	if (!(blocks->origins.items[block] & ORIGIN_IS_FOREIGN))
		return blocks->slack.items[block];
	const struct span *span = &blocks->spans.items[block];
	uint64_t size = span->end - span->start;
	uint64_t next = block + 1 < blocks->spans.count ? span[1].start : UINT64_MAX;
	/* So large a block shares no page. On the next one's, mimalloc 3 keeps a pointer to that.
	 */
	if (size > 512 * KIB)
		next = MAX(span->end, next - next % (4 * KIB));
	return MIN(largest_usable_size(size) - size, next - span->end);
}

/* musl's loader gives its allocator the rest of the pages that hold a module's data. */
static struct error *add_ends_of_pages(const struct subject *subject, span_list *memory)
{
	size_t first = memory->count;
	VECTOR_FOR_EACH(module, &subject->modules.list)
		TRY(scan_module_add_data(module, memory));
	for (uint64_t page = getpagesize(); first < memory->count; first++) {
		struct span *data = &memory->items[first];
		*data = (struct span){ data->start / page * page, roundup(data->end, page) };
	}
	return NULL;
}

/* A finished thread's stack starts at a guard, and may have merged with the heap above it. */
static struct span part_of_heap(const memory_map *map, const struct area *area, struct span block)
{
	const struct area *below = memory_map_find(map, area->start - 1);
	bool may_have_stack = area->kind != AREA_BREAK && below && area_is_inaccessible(below);
	return (struct span){ may_have_stack ? block.start / getpagesize() * getpagesize()
					     : area->start,
			      area->end };
}

/*
 * Another allocator's memory is the mappings that hold its blocks. The kernel merges neighbouring
 * mappings, and those of glibc's loader go unrecorded, so beside glibc an ordinary one counts only
 * from its first block to its last. jemalloc and mimalloc map theirs unreserved, also the tables
 * that point to every large block.
 */
static struct error *guess_foreign_memory(const struct scanned_blocks *blocks,
					  const struct subject *subject, span_list *memory)
{
	const struct area *area = NULL;
	bool any_is_unreserved = false;
	for (size_t index = 0; index < blocks->spans.count; index++) {
		struct span span = blocks->spans.items[index];
		if (!(blocks->origins.items[index] & ORIGIN_IS_FOREIGN))
			continue;
		if (area && span.start < area->end) {
			struct span *last = &memory->items[memory->count - 1];
			last->end = MAX(last->end, span.end);
			continue;
		}
		area = memory_map_find(&subject->smaps, span.start);
		any_is_unreserved |= area && area->is_unreserved;
		bool is_whole = area && (area->kind == AREA_BREAK || !subject->modules.has_glibc);
		TRY(VECTOR_PUSH(memory,
				is_whole ? part_of_heap(&subject->smaps, area, span) : span));
	}
	if (!subject->modules.has_glibc)
		TRY(add_ends_of_pages(subject, memory));
	VECTOR_FOR_EACH(other, &subject->smaps) {
		if (any_is_unreserved && other->is_unreserved && other->kind == AREA_ANONYMOUS)
			TRY(VECTOR_PUSH(memory, (struct span){ other->start, other->end }));
	}
	spans_unite(memory);
	return NULL;
}

static struct error *list_programs_memory(const struct subject *subject, span_list *memory)
{
	VECTOR_FOR_EACH(mapping, &subject->own_mappings)
		TRY(VECTOR_PUSH(memory, *mapping));
	VECTOR_FOR_EACH(module, &subject->modules.list)
		TRY(scan_module_add_data(module, memory));
	VECTOR_FOR_EACH(thread, &subject->threads) {
		struct thread_memory own = thread_memory_find(subject, thread);
		TRY(VECTOR_PUSH(memory, own.stack));
		TRY(VECTOR_PUSH(memory, own.storage));
		if (!subject->modules.has_glibc)
			TRY(thread_add_later_storage(subject, thread, memory));
	}
	spans_unite(memory);
	return NULL;
}

/* What is in doubt stays a root: that hides leaks, but invents none. */
static struct error *find_allocator_memory(struct scanned_blocks *blocks,
					   const struct subject *subject, span_list *pools)
{
	spans_unite(pools);
	VECTOR_FOR_EACH(span, &blocks->glibc.memory)
		TRY(spans_add_outside(&blocks->allocator_memory, *span, pools));
	if (!blocks->foreign_count || !subject->is_complete)
		return NULL;

	span_list foreign CLEANUP(vector_deinit) = { 0 };
	TRY(guess_foreign_memory(blocks, subject, &foreign));
	TRY(list_programs_memory(subject, pools));
	VECTOR_FOR_EACH(span, &foreign)
		TRY(spans_add_outside(&blocks->allocator_memory, *span, pools));
	spans_unite(&blocks->allocator_memory);
	return NULL;
}

struct error *scanned_blocks_complete(struct scanned_blocks *blocks, struct subject *subject)
{
	VECTOR_SORT(&subject->recorded, span_compare);
	struct overlay overlay CLEANUP(overlay_deinit) = {
		.blocks = blocks,
		.next = subject->recorded.items,
		.end = subject->recorded.count ? subject->recorded.items + subject->recorded.count
					       : subject->recorded.items,
		.keeps_slack = subject->modules.uses_slack,
	};
	bool has_other_malloc = !blocks->is_walked && subject->modules.other_allocator;
	TRY(lay_over(&overlay));
	vector_deinit(&subject->recorded);
	blocks->is_partial = !subject->is_complete &&
			     (blocks->foreign_count || blocks->walk_failure || has_other_malloc);
	return find_allocator_memory(blocks, subject, &overlay.pools);
}
