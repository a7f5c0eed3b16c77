/* Finds the segments of each arena, and checks them against its totals and its bins. */
#include "common/units.h"
#include "recorder/sources/scan/glibc/chunks.h"

/* The members of the header of a *heap*, which is a segment of an arena other than the main one. */
enum { HEAP_ARENA = 0, HEAP_PREVIOUS = 8, HEAP_SIZE = 16, HEAP_PEAK_SIZE = 24 };

enum { MOST_HEAPS = 1 << 20 };

/* So many sound chunks in a row are no accident. */
enum { CONVINCING_LENGTH = 8 };

static struct error *wrong_total(void)
{
	return glibc_inconsistent("an arena's memory does not add up");
}

/* Without this check, a loop would be walked until the arena's total was used up. */
static bool chain_ends(struct walk *walk, uint64_t heap, uint64_t first_heap)
{
	for (size_t count = 0; count < MOST_HEAPS && heap && heap % WORD == 0; count++) {
		if (heap == first_heap)
			return true;
		heap = walk_word(walk, heap + HEAP_PREVIOUS);
	}
	return false;
}

static struct error *broken_chain(void)
{
	return glibc_inconsistent("an arena's chain of heaps is broken");
}

/* A heap starts at a multiple of its greatest size, which is four pages if those are huge. */
static uint64_t find_newest_heap(struct walk *walk, const struct arena *arena)
{
	if (walk->parameters.huge_page_size) {
		uint64_t heap = round_down(arena->top, 4 * walk->parameters.huge_page_size);
		if (walk_word(walk, heap + HEAP_ARENA) == arena->address)
			return heap;
	}
	return round_down(arena->top, 64 * MIB);
}

static struct error *add_heaps(struct walk *walk, const struct arena *arena)
{
	uint64_t header_size = arena->address % walk->page_size;
	uint64_t first_heap = arena->address - header_size;
	uint64_t newest_heap = find_newest_heap(walk, arena);
	uint64_t rest = arena->system_bytes;
	if (!chain_ends(walk, newest_heap, first_heap))
		return broken_chain();
	for (uint64_t heap = newest_heap;;) {
		if (heap % walk->page_size || walk_word(walk, heap + HEAP_ARENA) != arena->address)
			return broken_chain();
		uint64_t size = walk_word(walk, heap + HEAP_SIZE);
		uint64_t peak_size = walk_word(walk, heap + HEAP_PEAK_SIZE);
		if (size > MIN(rest, peak_size) || size % walk->page_size ||
		    peak_size > glibc_mapped_end(walk, heap) - heap)
			return wrong_total();
		rest -= size;

		uint64_t start = heap + header_size;
		if (heap == first_heap)
			start = roundup(start + walk->top_offset + ARENA_END, CHUNK_ALIGNMENT);
		struct chain chain;
		TRY(glibc_add_segment(walk, arena, start, heap + size, &chain));
		if ((chain.stop == arena->top) != (heap == newest_heap))
			return glibc_inconsistent("a top chunk is not in its arena's newest heap");
		TRY(VECTOR_PUSH(&walk->heap->memory, (struct span){ heap, heap + peak_size }));
		if (heap == first_heap)
			return rest ? wrong_total() : NULL;
		heap = walk_word(walk, heap + HEAP_PREVIOUS);
	}
}

/* What has been found of the main arena. */
struct main_memory {
	uint64_t bytes;
	uint64_t foreign_bytes; /* that the program took by sbrk between its segments */
	uint64_t end; /* of the last segment found */
	bool has_top;
};

static struct error *add_main_segment(struct walk *walk, uint64_t start, struct main_memory *found)
{
	const struct arena *arena = &walk->arenas.items[0];
	struct chain chain;
	TRY(glibc_add_segment(walk, arena, start, glibc_mapped_end(walk, start), &chain));
	found->bytes += chain.end - start;
	found->end = chain.end;
	found->has_top |= chain.stop == arena->top;
	return NULL;
}

/* No chunk precedes a segment's first, so its first word is still as the kernel gave it. */
static bool may_start_segment(struct walk *walk, uint64_t start)
{
	return !walk_word(walk, start) &&
	       walk_word(walk, start + WORD) % CHUNK_ALIGNMENT == PREVIOUS_IS_USED;
}

static struct chain try_main_segment(struct walk *walk, uint64_t start)
{
	if (!may_start_segment(walk, start))
		return (struct chain){ .flaw = "a heap does not start with a chunk" };
	return glibc_try_segment(walk, &walk->arenas.items[0], start,
				 glibc_mapped_end(walk, start));
}

/* Whether a segment could as well start at a page within the chunk or at its end. */
static bool hides_other_start(struct walk *walk, uint64_t chunk)
{
	uint64_t end = chunk + chunk_size(walk, chunk);
	for (uint64_t page = roundup(chunk, walk->page_size); page <= end;
	     page += walk->page_size) {
		struct chain chain = try_main_segment(walk, page);
		if (!chain.flaw || chain.length >= CONVINCING_LENGTH)
			return true;
	}
	return false;
}

/*
 * Nothing records where malloc went on after the program's own sbrk, so this takes the first place
 * from which chunks lead to a segment's end. *start is 0 if there is none.
 *
 * A number of the program's can pass for the size of a chunk that reaches into the segment. Since
 * programs mostly take whole pages, a start within a page is refused if there is any sign of that.
 */
static struct error *find_resumption(struct walk *walk, struct span rest, uint64_t *start)
{
	struct snapshot_reader reader = { .snapshot = walk->reader.snapshot };
	uint64_t false_reach = 0;
	*start = 0;
	for (struct words words; snapshot_next(&reader, &rest, &words);) {
		for (size_t index = 0; index < words.count; index += CHUNK_ALIGNMENT / WORD) {
			uint64_t address = words.address + index * WORD;
			if (!may_start_segment(walk, address))
				continue;
			struct chain chain = try_main_segment(walk, address);
			if (!chain.flaw) {
				*start = address;
				bool is_doubtful =
					address % walk->page_size &&
					(false_reach > address || hides_other_start(walk, address));
				return is_doubtful
					       ? glibc_inconsistent("chunks cannot be told from "
								    "what the program took by sbrk")
					       : NULL;
			}
			/* To search on would be to take the rest of a damaged segment for all. */
			if (chain.length >= CONVINCING_LENGTH)
				return glibc_inconsistent(chain.flaw);
			uint64_t size = chunk_size(walk, address);
			if (size < rest.end - address)
				false_reach = MAX(false_reach, address + size);
		}
	}
	return NULL;
}

static uint64_t end_of_break(const struct walk *walk)
{
	uint64_t end = 0;
	VECTOR_FOR_EACH(area, &walk->reader.snapshot->map) {
		if (area->kind == AREA_BREAK)
			end = area->end;
	}
	return end;
}

static struct error *add_break_segments(struct walk *walk, struct main_memory *found)
{
	const struct arena *arena = &walk->arenas.items[0];
	uint64_t first_break = walk->parameters.first_break;
	uint64_t start = roundup(first_break, CHUNK_ALIGNMENT);
	uint64_t limit = MIN(arena->is_contiguous ? arena->top + CHUNK_HEADER : end_of_break(walk),
			     glibc_mapped_end(walk, start));
	found->bytes = start - first_break;
	while (start) {
		TRY(add_main_segment(walk, start, found));
		if (found->has_top)
			break;
		TRY(find_resumption(walk, (struct span){ found->end, limit }, &start));
		found->foreign_bytes += start ? start - found->end : 0;
	}
	return NULL;
}

/* When sbrk fails, the main arena maps its segments, and keeps no list of them. */
static struct error *add_mapped_segments(struct walk *walk, struct main_memory *found)
{
	span_list unclaimed CLEANUP(vector_deinit) = { 0 };
	TRY(glibc_list_unclaimed(walk, &unclaimed));
	uint64_t page = 0;
	VECTOR_FOR_EACH(pages, &unclaimed) {
		for (page = MAX(page, roundup(pages->start, walk->page_size)); page < pages->end;) {
			struct chain chain = try_main_segment(walk, page);
			if (!chain.flaw) {
				TRY(add_main_segment(walk, page, found));
				page = chain.end;
			} else if (chain.length >= CONVINCING_LENGTH) {
				page = roundup(chain.stop, walk->page_size);
			} else {
				page += walk->page_size;
			}
		}
	}
	return NULL;
}

static struct error *add_main_segments(struct walk *walk)
{
	const struct arena *arena = &walk->arenas.items[0];
	/* Until it has memory, its first bin stands in for the top chunk. */
	if (arena->top == arena->address + walk->top_offset)
		return arena->system_bytes ? wrong_total() : NULL;
	struct main_memory found = { 0 };
	TRY(add_break_segments(walk, &found));
	if (!arena->is_contiguous)
		TRY(add_mapped_segments(walk, &found));
	/* glibc counts the program's own sbrk as the arena's, but only while that is contiguous. */
	uint64_t most = found.bytes + found.foreign_bytes;
	uint64_t least = arena->is_contiguous ? most : found.bytes;
	return found.has_top && arena->system_bytes >= least && arena->system_bytes <= most
		       ? NULL
		       : wrong_total();
}

static struct error *check_bins(struct walk *walk, const struct arena *arena)
{
	uint64_t first_bin = arena->address + walk->top_offset;
	for (uint64_t index = 0; index < BIN_COUNT; index++)
		walk->link_balance += glibc_link_balance(walk, first_bin + index * CHUNK_ALIGNMENT);
	return walk->link_balance ? glibc_inconsistent("the bins do not link the free chunks")
				  : NULL;
}

struct error *glibc_find_segments(struct walk *walk)
{
	/* The main arena comes last, so that its search can pass over the others' heaps. */
	for (size_t index = walk->arenas.count; index--;) {
		const struct arena *arena = &walk->arenas.items[index];
		TRY(arena->is_main ? add_main_segments(walk) : add_heaps(walk, arena));
		TRY(check_bins(walk, arena));
	}
	return NULL;
}
