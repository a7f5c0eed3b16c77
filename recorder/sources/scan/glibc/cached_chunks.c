#include "recorder/sources/scan/glibc/cached_chunks.h"

enum { FASTBIN_COUNT = 10, SAFE_LINKING_SHIFT = 12 };

struct error *glibc_index_segments(struct walk *walk)
{
	VECTOR_SORT(&walk->segments, span_compare);
	uint64_t bits = 0, end = 0;
	VECTOR_FOR_EACH(segment, &walk->segments) {
		if (segment->chunks.start < end)
			return glibc_inconsistent("two heaps overlap");
		end = segment->chunks.end;
		segment->first_bit = bits;
		bits = segment->is_mapped ? bits + 1 : cached_bit(segment, end);
	}
	TRY_ALLOCATE(walk->cached, howmany(bits, 64));
	return NULL;
}

static int compare_with_segment(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct segment *segment = item;
	return address < segment->chunks.start ? -1 : address >= segment->chunks.end;
}

/* False if no chunk can start there. */
static bool find_bit(const struct walk *walk, uint64_t chunk, uint64_t *bit)
{
	if (chunk % CHUNK_ALIGNMENT)
		return false;
	const struct segment *segment = bsearch(&chunk, walk->segments.items, walk->segments.count,
						sizeof(*segment), compare_with_segment);
	if (!segment || (segment->is_mapped && chunk != segment->chunks.start))
		return false;
	*bit = cached_bit(segment, chunk);
	return true;
}

uint64_t glibc_unmarked_size(struct walk *walk, uint64_t chunk)
{
	uint64_t bit;
	return find_bit(walk, chunk, &bit) && !is_cached(walk, bit) ? chunk_size(walk, chunk) : 0;
}

void glibc_mark_chunk(struct walk *walk, uint64_t chunk)
{
	uint64_t bit;
	if (!find_bit(walk, chunk, &bit))
		return;
	walk->cached[bit / 64] |= UINT64_C(1) << (bit % 64);
	walk->cached_count++;
}

static uint64_t next_link(struct walk *walk, const struct cached_list *list, uint64_t link)
{
	uint64_t address = link - list->link_offset + CHUNK_HEADER;
	return walk_word(walk, address) ^
	       (list->linking == LINKING_SAFE ? address >> SAFE_LINKING_SHIFT : 0);
}

static bool is_member(struct walk *walk, const struct cached_list *list, uint64_t link)
{
	return span_holds(list->sizes, glibc_unmarked_size(walk, link - list->link_offset));
}

static bool measure_as(struct walk *walk, struct cached_list *list, enum linking linking)
{
	list->linking = linking;
	list->length = 0;
	for (uint64_t link = list->first; link; link = next_link(walk, list, link)) {
		if (list->length++ == list->longest || !is_member(walk, list, link))
			return false;
	}
	return true;
}

/* The last link tells the two kinds apart: read in the wrong way, it is not 0. */
bool glibc_measure_list(struct walk *walk, struct cached_list *list)
{
	if (walk->linking != LINKING_UNKNOWN)
		return measure_as(walk, list, walk->linking);
	return measure_as(walk, list, LINKING_SAFE) || measure_as(walk, list, LINKING_PLAIN);
}

static struct error *broken_list(void)
{
	return glibc_inconsistent("a list of cached chunks is broken");
}

static struct error *mark_first(struct walk *walk, struct cached_list *list)
{
	if (!is_member(walk, list, list->first))
		return broken_list();
	uint64_t chunk = list->first - list->link_offset;
	glibc_mark_chunk(walk, chunk);
	glibc_count_free(walk, chunk, chunk_size(walk, chunk));
	walk->linking = list->linking;
	list->first = next_link(walk, list, list->first);
	walk_prefetch(walk, list->first + WORD);
	return NULL;
}

/* The lists take turns, so that their cache misses overlap. */
struct error *glibc_mark_lists(struct walk *walk, struct cached_list *lists, size_t count)
{
	while (count) {
		for (size_t index = count; index--;) {
			if (lists[index].first)
				TRY(mark_first(walk, &lists[index]));
			else
				lists[index] = lists[--count];
		}
	}
	return NULL;
}

struct error *glibc_mark_fastbins(struct walk *walk)
{
	if (!has_fastbins(walk))
		return NULL;
	VECTOR_FOR_EACH(arena, &walk->arenas) {
		uint64_t fastbins = arena->address + walk->top_offset - FASTBIN_COUNT * WORD;
		struct cached_list lists[FASTBIN_COUNT];
		for (uint64_t index = 0; index < FASTBIN_COUNT; index++) {
			uint64_t size = SMALLEST_CHUNK + index * CHUNK_ALIGNMENT;
			lists[index] = (struct cached_list){
				.first = walk_word(walk, fastbins + index * WORD),
				.sizes = { size, size + 1 },
				.longest = walk->used_count,
				.linking = walk->linking,
			};
			/* A fastbin can have millions of chunks, and marking checks them too. */
			if (walk->linking == LINKING_UNKNOWN &&
			    !glibc_measure_list(walk, &lists[index]))
				return broken_list();
		}
		TRY(glibc_mark_lists(walk, lists, FASTBIN_COUNT));
	}
	return NULL;
}
