/*
 * Finds the chunks that have a mapping of their own. They are on no list, and the kernel merges
 * their mappings with any neighbour, so each page is tried as a header. The allocator's count of
 * them and of their bytes tells which of those are true.
 */
#include <string.h>

#include "recorder/sources/scan/glibc/walk.h"

/* From 2.43 on, this bit of a header's first word marks a mapping on hugetlbfs. */
#define IS_ON_HUGE_PAGES UINT64_C(1)

enum { MOST_FALSE_HEADERS = 16, MOST_STEPS = 10000000 };

struct candidate {
	struct span mapping;
	uint64_t chunk;
	bool is_false;
};

typedef VECTOR(struct candidate) candidate_list;

/* The version that dropped fastbins also left room for a further header after a mapped chunk. */
static uint64_t trailer_size(const struct walk *walk)
{
	return has_fastbins(walk) ? 0 : CHUNK_HEADER;
}

/* The size of the mapping that a header at this offset in it claims, or 0 if there is no header. */
static uint64_t claimed_size(struct walk *walk, uint64_t mapping, uint64_t offset)
{
	uint64_t ignored = trailer_size(walk) ? IS_ON_HUGE_PAGES : 0;
	uint64_t head = walk_word(walk, mapping + offset + WORD);
	if ((head & CHUNK_FLAGS) != CHUNK_IS_MAPPED || head < SMALLEST_CHUNK || head > INT64_MAX ||
	    (walk_word(walk, mapping + offset) & ~ignored) != offset)
		return 0;
	uint64_t size = offset + (head - CHUNK_IS_MAPPED) + trailer_size(walk);
	return size % walk->page_size ? 0 : size;
}

/*
 * memalign writes a second header before the aligned block, and realloc keeps only that one up to
 * date. Returns its offset, or 0. Nothing else is written before it, unless malloc fills new
 * blocks.
 */
static uint64_t find_second_header(struct walk *walk, uint64_t mapping, uint64_t size)
{
	for (uint64_t block = 2 * CHUNK_HEADER; block < walk->page_size; block *= 2) {
		if (claimed_size(walk, mapping, block - CHUNK_HEADER))
			return block - CHUNK_HEADER;
	}
	uint64_t filler = walk_word(walk, mapping + CHUNK_HEADER);
	for (uint64_t page = 0; page < size; page += walk->page_size) {
		if (!snapshot_seek(&walk->reader, mapping + page))
			break;
		page = MAX(mapping + page, walk->reader.run.start) - mapping;
		if (page >= size || (page && walk_word(walk, mapping + page + WORD) != filler))
			break;
		uint64_t offset = page + walk->page_size - CHUNK_HEADER;
		if (claimed_size(walk, mapping, offset))
			return offset;
	}
	return 0;
}

static bool is_unclaimed(const struct walk *walk, struct span mapping)
{
	const span_list *claimed = &walk->heap->memory;
	size_t next = spans_search(claimed, mapping.start);
	return mapping.end > mapping.start &&
	       mapping.end <= glibc_mapped_end(walk, mapping.start) &&
	       (next == claimed->count || claimed->items[next].start >= mapping.end);
}

static struct error *list_candidates(struct walk *walk, candidate_list *candidates)
{
	span_list unclaimed CLEANUP(vector_deinit) = { 0 };
	TRY(glibc_list_unclaimed(walk, &unclaimed));
	VECTOR_FOR_EACH(pages, &unclaimed) {
		for (uint64_t page = roundup(pages->start, walk->page_size); page < pages->end;
		     page += walk->page_size) {
			uint64_t size = claimed_size(walk, page, 0);
			if (!size)
				continue;
			uint64_t offset = find_second_header(walk, page, size);
			struct span mapping = { page, page + claimed_size(walk, page, offset) };
			if (is_unclaimed(walk, mapping))
				TRY(VECTOR_PUSH(candidates,
						(struct candidate){ .mapping = mapping,
								    .chunk = page + offset }));
		}
	}
	return NULL;
}

static uint64_t size_of(const struct candidate *candidate)
{
	return candidate->mapping.end - candidate->mapping.start;
}

/* Nearly always, the only false headers are data within true chunks. */
static bool outermost_add_up(const struct walk *walk, candidate_list *candidates)
{
	uint64_t count = 0, bytes = 0, end = 0;
	VECTOR_FOR_EACH(candidate, candidates) {
		candidate->is_false = candidate->mapping.start < end;
		if (candidate->is_false)
			continue;
		count++;
		bytes += size_of(candidate);
		end = candidate->mapping.end;
	}
	/* Where there is a trailer, glibc counts it once more at each mremap. */
	uint64_t counted = walk->parameters.mapped_bytes;
	return count == walk->parameters.mapped_count &&
	       (trailer_size(walk) ? bytes <= counted : bytes == counted);
}

/* A search for the sets of candidates without which the rest add up. */
struct search {
	candidate_list *candidates;
	uint64_t steps;
	size_t solutions;
	size_t chosen[MOST_FALSE_HEADERS];
	size_t solution[MOST_FALSE_HEADERS];
};

static bool rest_overlap(struct search *search)
{
	uint64_t end = 0;
	search->steps += search->candidates->count;
	VECTOR_FOR_EACH(candidate, search->candidates) {
		if (candidate->is_false)
			continue;
		if (candidate->mapping.start < end)
			return true;
		end = candidate->mapping.end;
	}
	return false;
}

/* Tries each way to choose `count` candidates from `first` on that have `bytes` between them. */
static void choose_false(struct search *search, size_t first, size_t count, uint64_t bytes)
{
	if (!count) {
		if (!bytes && !rest_overlap(search) && !search->solutions++)
			memcpy(search->solution, search->chosen, sizeof(search->solution));
		return;
	}
	for (size_t index = first; index + count <= search->candidates->count; index++) {
		struct candidate *candidate = &search->candidates->items[index];
		if (++search->steps > MOST_STEPS || search->solutions > 1)
			return;
		if (size_of(candidate) > bytes)
			continue;
		candidate->is_false = true;
		search->chosen[count - 1] = index;
		choose_false(search, index + 1, count - 1, bytes - size_of(candidate));
		candidate->is_false = false;
	}
}

static struct error *rule_out_surplus(const struct walk *walk, candidate_list *candidates)
{
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(candidate, candidates) {
		candidate->is_false = false;
		bytes += size_of(candidate);
	}
	uint64_t counted = round_down(walk->parameters.mapped_bytes, walk->page_size);
	if (candidates->count <= walk->parameters.mapped_count || bytes < counted)
		return glibc_inconsistent("the mapped chunks do not add up");
	size_t surplus = candidates->count - walk->parameters.mapped_count;
	struct search search = { .candidates = candidates };
	if (surplus <= MOST_FALSE_HEADERS)
		choose_false(&search, 0, surplus, bytes - counted);
	if (search.solutions != 1 || search.steps > MOST_STEPS)
		return glibc_inconsistent(
			"mapped chunks cannot be told from pages that look alike");
	for (size_t index = 0; index < surplus; index++)
		candidates->items[search.solution[index]].is_false = true;
	return NULL;
}

struct error *glibc_find_mapped_chunks(struct walk *walk)
{
	if (!walk->parameters.mapped_count)
		return NULL;
	candidate_list candidates CLEANUP(vector_deinit) = { 0 };
	TRY(list_candidates(walk, &candidates));
	if (!outermost_add_up(walk, &candidates))
		TRY(rule_out_surplus(walk, &candidates));
	VECTOR_FOR_EACH(candidate, &candidates) {
		if (candidate->is_false)
			continue;
		/* A block includes the first word of a header that follows it. */
		uint64_t end = candidate->mapping.end - (trailer_size(walk) ? WORD : 0);
		struct segment segment = { .chunks = { candidate->chunk, end }, .is_mapped = true };
		TRY(VECTOR_PUSH(&walk->segments, segment));
		TRY(VECTOR_PUSH(&walk->heap->memory, candidate->mapping));
		walk->used_count++;
	}
	return NULL;
}
