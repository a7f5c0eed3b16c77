#include "recorder/sources/scan/glibc/chunks.h"

#include "recorder/sources/scan/glibc/thread_caches.h"

enum { FENCEPOST = 16, PREFETCH_DISTANCE = 2048, CACHE_LINE = 64 };

static uint64_t hash_link(uint64_t from, uint64_t to)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t hash = from * odd + to;
	hash = (hash ^ hash >> 32) * odd;
	return hash ^ hash >> 29;
}

uint64_t glibc_link_balance(struct walk *walk, uint64_t chunk)
{
	return hash_link(chunk, walk_word(walk, chunk + CHUNK_HEADER)) -
	       hash_link(walk_word(walk, chunk + CHUNK_HEADER + WORD), chunk);
}

/* Each header's address depends on the last, so without a hint the loads would wait in turn. */
static ALWAYS_INLINE uint64_t read_head(struct walk *walk, uint64_t chunk)
{
	uint64_t head = walk_word(walk, chunk + WORD);
	walk_prefetch(walk, chunk + PREFETCH_DISTANCE);
	walk_prefetch(walk, chunk + PREFETCH_DISTANCE + CACHE_LINE);
	return head;
}

static void end_at_top(struct walk *walk, const struct arena *arena, uint64_t limit,
		       struct chain *chain)
{
	uint64_t size = chunk_size(walk, arena->top);
	chain->end = arena->top + size;
	if (size < SMALLEST_CHUNK || size > limit - arena->top ||
	    (!arena->is_main && chain->end != limit))
		chain->flaw = "a top chunk does not reach the end of its heap";
}

/* There are two, and a third if what was left of the top chunk was too small to be freed. */
static bool ends_main_segment(struct walk *walk, uint64_t limit, struct chain *chain)
{
	chain->end = roundup(chain->stop + 1, walk->page_size);
	uint64_t count = (chain->end - chain->stop) / FENCEPOST;
	if ((count != 2 && count != 3) || chain->end > limit)
		return false;
	for (uint64_t post = chain->stop + FENCEPOST; post < chain->end; post += FENCEPOST) {
		if (walk_word(walk, post + WORD) != (FENCEPOST | PREVIOUS_IS_USED))
			return false;
	}
	return true;
}

/* The last fencepost has no size, and the first includes a remainder too small to be freed. */
static bool ends_other_segment(struct walk *walk, uint64_t size, uint64_t limit,
			       struct chain *chain)
{
	chain->end = limit;
	return chain->stop + size + FENCEPOST == limit &&
	       walk_word(walk, limit - WORD) == PREVIOUS_IS_USED;
}

static bool is_fencepost(struct walk *walk, const struct arena *arena, uint64_t size,
			 uint64_t limit, struct chain *chain)
{
	return arena->is_main ? size == FENCEPOST && ends_main_segment(walk, limit, chain)
			      : size && ends_other_segment(walk, size, limit, chain);
}

static ALWAYS_INLINE struct error *count_chunk(struct walk *walk, uint64_t chunk, uint64_t size,
					       bool is_used)
{
	if (!is_used) {
		walk->link_balance += glibc_link_balance(walk, chunk);
		glibc_count_free(walk, chunk, size);
		return NULL;
	}
	walk->used_count++;
	return cache_layout_of(size) ? VECTOR_PUSH(&walk->cache_sized, chunk) : NULL;
}

static ALWAYS_INLINE const char *find_flaw(struct walk *walk, const struct arena *arena,
					   uint64_t chunk, uint64_t head, uint64_t next_head)
{
	uint64_t size = head & ~(uint64_t)CHUNK_FLAGS;
	if (next_head & PREVIOUS_IS_USED)
		return (head & (CHUNK_IS_MAPPED | CHUNK_IS_OF_OTHER_ARENA)) ==
				       (arena->is_main ? 0 : CHUNK_IS_OF_OTHER_ARENA)
			       ? NULL
			       : "a chunk's flags are not those of its arena";
	if (walk_word(walk, chunk + size) != size)
		return "a free chunk's size differs from its footer";
	return head & PREVIOUS_IS_USED && chunk + size != arena->top
		       ? NULL
		       : "two free chunks are not merged";
}

/* Only counting can fail. */
static ALWAYS_INLINE struct error *follow(struct walk *walk, const struct arena *arena,
					  uint64_t start, uint64_t limit, bool counts,
					  struct chain *chain)
{
	*chain = (struct chain){ .stop = start };
	uint64_t head = walk_word(walk, start + WORD);
	if (start >= limit || limit - start < SMALLEST_CHUNK || !(head & PREVIOUS_IS_USED)) {
		chain->flaw = "a heap does not start with a chunk";
		return NULL;
	}
	for (uint64_t chunk = start; chunk != arena->top; chain->length++) {
		uint64_t size = head & ~(uint64_t)CHUNK_FLAGS;
		if (size <= SMALLEST_CHUNK && is_fencepost(walk, arena, size, limit, chain))
			return NULL;
		if (size < SMALLEST_CHUNK || size % CHUNK_ALIGNMENT ||
		    size > limit - chunk - CHUNK_HEADER) {
			chain->flaw = "a chunk has an impossible size";
			return NULL;
		}
		uint64_t next_head = read_head(walk, chunk + size);
		const char *flaw = find_flaw(walk, arena, chunk, head, next_head);
		if (flaw) {
			chain->flaw = flaw;
			return NULL;
		}
		if (counts)
			TRY(count_chunk(walk, chunk, size, next_head & PREVIOUS_IS_USED));
		head = next_head;
		chain->stop = chunk += size;
	}
	end_at_top(walk, arena, limit, chain);
	return NULL;
}

struct chain glibc_try_segment(struct walk *walk, const struct arena *arena, uint64_t start,
			       uint64_t limit)
{
	struct chain chain;
	follow(walk, arena, start, limit, false, &chain);
	return chain;
}

struct error *glibc_add_segment(struct walk *walk, const struct arena *arena, uint64_t start,
				uint64_t limit, struct chain *chain)
{
	TRY(follow(walk, arena, start, limit, true, chain));
	if (chain->flaw)
		return glibc_inconsistent(chain->flaw);
	if (chain->stop == arena->top)
		glibc_count_free(walk, arena->top, chain->end - arena->top);
	TRY(VECTOR_PUSH(&walk->heap->memory, (struct span){ start, chain->end }));
	return VECTOR_PUSH(&walk->segments, (struct segment){ .chunks = { start, chain->stop } });
}

/* Returns how many of the segment's chunks look used and are cached. */
static uint64_t list_segment(struct walk *walk, const struct segment *segment)
{
	span_list *blocks = &walk->heap->blocks;
	uint64_t cached = 0;
	uint64_t head = walk_word(walk, segment->chunks.start + WORD);
	for (uint64_t chunk = segment->chunks.start, next; chunk < segment->chunks.end;
	     chunk = next) {
		next = chunk + (head & ~(uint64_t)CHUNK_FLAGS);
		head = read_head(walk, next);
		if (!(head & PREVIOUS_IS_USED))
			continue;
		if (is_cached(walk, cached_bit(segment, chunk)))
			cached++;
		else
			blocks->items[blocks->count++] =
				(struct span){ chunk + CHUNK_HEADER, next + WORD };
	}
	return cached;
}

struct error *glibc_list_blocks(struct walk *walk)
{
	span_list *blocks = &walk->heap->blocks;
	/* The room for cached chunks stays untouched, unless their lists have misled. */
	TRY(VECTOR_RESERVE(blocks, walk->used_count));
	uint64_t cached = 0;
	VECTOR_FOR_EACH(segment, &walk->segments) {
		if (!segment->is_mapped)
			cached += list_segment(walk, segment);
		else if (is_cached(walk, segment->first_bit))
			cached++;
		else
			TRY(VECTOR_PUSH(blocks, (struct span){ segment->chunks.start + CHUNK_HEADER,
							       segment->chunks.end }));
	}
	return cached == walk->cached_count
		       ? NULL
		       : glibc_inconsistent("a list of cached chunks leads to something else");
}
