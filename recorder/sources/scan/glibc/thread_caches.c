/*
 * Finds threads' caches in two ways. A variable in static TLS points to each, and only that tells
 * an empty one from a block of zeros. But a thread that exits clears the variable first, and the
 * child of a fork reuses or unmaps the stacks of the threads that it has not inherited. Their
 * caches are known by their lists.
 */
#include "recorder/sources/scan/glibc/thread_caches.h"

#include "common/units.h"
#include "recorder/sources/scan/glibc/cached_chunks.h"
#include "recorder/sources/scan/snapshot/descriptors.h"

#define LARGEST_STATIC_TLS (64 * MIB)

enum {
	SMALL_LISTS = 64, /* each has chunks of one size */
	MOST_LISTS = 76,
};

typedef VECTOR(uint64_t) address_list;

struct cache {
	uint64_t block;
	const struct cache_layout *layout;
	struct cached_list lists[MOST_LISTS];
	bool counts_match;
};

/* NULL unless the address could be that of a cache which is not yet marked. */
static const struct cache_layout *layout_at(struct walk *walk, uint64_t block)
{
	return cache_layout_of(glibc_unmarked_size(walk, block - CHUNK_HEADER));
}

/* How many chunks a list is said to have. Nonsense gives more than the limit. */
static uint64_t read_count(struct walk *walk, uint64_t block, const struct cache_layout *layout,
			   uint64_t index)
{
	uint64_t offset = index * layout->count_size;
	uint64_t count = walk_word(walk, block + round_down(offset, WORD)) >> (offset % WORD * 8) &
			 ((1U << layout->count_size * 8) - 1);
	return layout->counts_room ? walk->parameters.cache_limit - count : count;
}

static struct span sizes_of_list(uint64_t index)
{
	uint64_t size = SMALLEST_CHUNK + MIN(index, SMALL_LISTS) * CHUNK_ALIGNMENT;
	return (struct span){ size, index < SMALL_LISTS ? size + 1 : UINT64_MAX };
}

/*
 * False unless the block has sound lists. A thread that exits empties them without counting, and a
 * fork can come between a change to a list and the change to its count.
 */
static bool read_cache(struct walk *walk, uint64_t block, struct cache *cache)
{
	const struct cache_layout *layout = layout_at(walk, block);
	if (!layout)
		return false;
	cache->block = block;
	cache->layout = layout;
	cache->counts_match = true;
	uint64_t heads = block + layout->list_count * layout->count_size;
	for (uint64_t index = 0; index < layout->list_count; index++) {
		uint64_t count = read_count(walk, block, layout, index);
		struct cached_list *list = &cache->lists[index];
		*list = (struct cached_list){
			.first = walk_word(walk, heads + index * WORD),
			.link_offset = CHUNK_HEADER,
			.sizes = sizes_of_list(index),
			.longest = count + 1,
		};
		if (count > walk->parameters.cache_limit || !glibc_measure_list(walk, list))
			return false;
		cache->counts_match &= list->length == count;
	}
	return true;
}

static struct error *mark_cache(struct walk *walk, struct cache *cache)
{
	glibc_mark_chunk(walk, cache->block - CHUNK_HEADER);
	return glibc_mark_lists(walk, cache->lists, cache->layout->list_count);
}

/*
 * Whether a list shows that this is no table of the program's. From 2.29 on, a cached chunk has a
 * key after its link, which is the cache's address until 2.34 makes it a random number.
 */
static bool is_evidently_cache(struct walk *walk, const struct cache *cache)
{
	for (size_t index = 0; index < cache->layout->list_count; index++) {
		const struct cached_list *list = &cache->lists[index];
		if (!list->length || list->length == list->longest)
			continue;
		uint64_t key = walk_word(walk, list->first + WORD);
		if (list->linking == LINKING_SAFE
			    ? key && cache->layout->count_size > 1
			    : key == cache->block || cache->layout->count_size == 1)
			return true;
	}
	return false;
}

/* Lists the pointers of the running threads, and then of all descriptors outside the heap. */
static struct error *list_threads(struct walk *walk, address_list *found, size_t *live_count)
{
	uint64_t distance = 0;
	for (size_t index = 0; index < walk->clues->thread_count; index++) {
		uint64_t pointer = walk->clues->thread_pointers[index];
		uint64_t descriptor = thread_layout_at(&walk->reader, pointer).descriptor;
		if (!descriptor)
			continue;
		distance = pointer - descriptor;
		TRY(VECTOR_PUSH(found, pointer));
	}
	*live_count = found->count;
	span_list unclaimed CLEANUP(vector_deinit) = { 0 };
	TRY(glibc_list_unclaimed(walk, &unclaimed));
	VECTOR_FOR_EACH(pages, &unclaimed) {
		for (uint64_t address = roundup(pages->start, DESCRIPTOR_ALIGNMENT);
		     address < pages->end; address += DESCRIPTOR_ALIGNMENT) {
			if (is_descriptor_of_glibc(&walk->reader, address) &&
			    thread_layout_at(&walk->reader, address + distance).descriptor ==
				    address)
				TRY(VECTOR_PUSH(found, address + distance));
		}
	}
	return NULL;
}

static uint64_t read_variable(struct walk *walk, uint64_t thread_pointer, uint64_t distance)
{
	return walk_word(walk, thread_pointer + distance * STORAGE_DIRECTION);
}

static bool is_near_arena_pointer(struct walk *walk, uint64_t variable)
{
	for (uint64_t near = variable - 2 * WORD; near <= variable + 2 * WORD; near += WORD) {
		uint64_t value = walk_word(walk, near);
		VECTOR_FOR_EACH(arena, &walk->arenas) {
			if (arena->address == value)
				return true;
		}
	}
	return false;
}

/*
 * The variable lies beside the one for the thread's arena, until 2.43 gives it an initial value. By
 * then an empty list has a count that is not 0, and those for large chunks are rarely used.
 */
static bool is_cache_variable(struct walk *walk, uint64_t variable, uint64_t block)
{
	const struct cache_layout *layout = layout_at(walk, block);
	if (!layout)
		return false;
	if (has_fastbins(walk))
		return is_near_arena_pointer(walk, variable);
	if (!layout->counts_room || !walk->parameters.cache_limit)
		return false;
	size_t empty = 0;
	for (uint64_t index = SMALL_LISTS; index < layout->list_count; index++)
		empty += !read_count(walk, block, layout, index);
	return empty > 1;
}

/* Without a cache, the variable is NULL, or from 2.43 on points to a constant. */
static bool suits_all_threads(struct walk *walk, uint64_t distance)
{
	for (size_t index = 0; index < walk->clues->thread_count; index++) {
		uint64_t thread_pointer = walk->clues->thread_pointers[index];
		if (!thread_layout_at(&walk->reader, thread_pointer).descriptor)
			continue;
		uint64_t value = read_variable(walk, thread_pointer, distance);
		if (glibc_unmarked_size(walk, value - CHUNK_HEADER))
			continue;
		const struct area *area = memory_map_find(&walk->reader.snapshot->map, value);
		if (value ? !area || area->is_writable : !has_fastbins(walk))
			return false;
	}
	return true;
}

/* A stack may have copies of the variable, but lies further from the thread pointer than TLS. */
static void lower_distance(struct walk *walk, uint64_t thread_pointer, uint64_t *distance)
{
	struct snapshot_reader reader = { .snapshot = walk->reader.snapshot };
	const struct area *area = memory_map_find(&reader.snapshot->map, thread_pointer);
	if (!area)
		return;
	struct span rest = { thread_pointer - MIN(thread_pointer - area->start, *distance),
			     thread_pointer };
	if (STORAGE_DIRECTION > 0)
		rest = (struct span){ thread_pointer, MIN(area->end, thread_pointer + *distance) };
	for (struct words words; snapshot_next(&reader, &rest, &words);) {
		for (size_t index = 0; index < words.count; index++) {
			uint64_t variable = words.address + index * WORD;
			uint64_t own_distance = (variable - thread_pointer) * STORAGE_DIRECTION;
			if (words.items[index] && own_distance < *distance &&
			    is_cache_variable(walk, variable, words.items[index]) &&
			    suits_all_threads(walk, own_distance))
				*distance = own_distance;
		}
	}
}

/* How far from the thread pointer the variable lies, or 0 if no thread has a cache. */
static uint64_t find_distance(struct walk *walk, const address_list *threads)
{
	/* The first and short search spares most programs a long one through their stacks. */
	for (uint64_t bound = 4 * KIB; bound <= LARGEST_STATIC_TLS; bound *= 4) {
		uint64_t distance = bound;
		VECTOR_FOR_EACH(thread, threads)
			lower_distance(walk, *thread, &distance);
		if (distance < bound)
			return distance;
	}
	return 0;
}

static struct error *mark_caches_in_tls(struct walk *walk, struct cache *cache)
{
	address_list threads CLEANUP(vector_deinit) = { 0 };
	size_t live_count;
	TRY(list_threads(walk, &threads, &live_count));
	uint64_t distance = find_distance(walk, &threads);
	for (size_t index = 0; distance && index < threads.count; index++) {
		uint64_t block = read_variable(walk, threads.items[index], distance);
		if (!glibc_unmarked_size(walk, block - CHUNK_HEADER))
			continue;
		bool is_sound = read_cache(walk, block, cache);
		if (index < live_count && !(is_sound && cache->counts_match))
			return glibc_inconsistent("a thread's cache does not match its counts");
		if (is_sound)
			TRY(mark_cache(walk, cache));
	}
	return NULL;
}

struct error *glibc_mark_thread_caches(struct walk *walk)
{
	if (!walk->parameters.has_thread_caches || !walk->cache_sized.count)
		return NULL;
	struct cache cache;
	TRY(mark_caches_in_tls(walk, &cache));
	VECTOR_FOR_EACH(chunk, &walk->cache_sized) {
		if (read_cache(walk, *chunk + CHUNK_HEADER, &cache) &&
		    is_evidently_cache(walk, &cache))
			TRY(mark_cache(walk, &cache));
	}
	return NULL;
}
