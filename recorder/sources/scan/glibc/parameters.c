/*
 * Finds `mp_`, which alone knows how many chunks are mapped and where the main arena begins.
 *
 * Nothing points to it, and the program may have tuned any of its settings. So each place near the
 * main arena is scored under each layout, and one reading must be better than all that differ.
 */
#include <errno.h>

#include "common/units.h"
#include "recorder/sources/scan/glibc/walk.h"

/* Both variables come from one object file. */
#define GREATEST_DISTANCE (16 * KIB)

#define DEFAULT_TOP_PAD (128 * KIB)

enum {
	TOP_PAD = 8,
	ARENA_TEST = 24,
	DEFAULT_ARENA_TEST = 8,
	DEFAULT_MOST_MAPPED = 65536,
	LOWEST_SCORE = 4,
};

/* The ints that follow the count of mapped chunks. */
enum { MOST_MAPPED = 4, PEAK_MAPPED = 8, IS_TUNED = 12 };

/* The offsets of the members that have moved. */
struct layout {
	uint8_t huge_page_size; /* 0 if it is absent */
	uint8_t mapped_count; /* the first of four ints */
	uint8_t mapped_bytes; /* which its peak follows */
	uint8_t first_break; /* which the settings of threads' caches follow, from 2.26 on */
};

static const struct layout layouts[] = {
	{ 0, 40, 56, 80 }, /* up to 2.23 */
	{ 0, 40, 56, 72 }, /* up to 2.34 */
	{ 48, 60, 80, 96 }, /* from 2.35 on */
	{ 56, 68, 88, 104 }, /* with the mode of transparent huge pages */
};

static uint32_t read_int(struct walk *walk, uint64_t address)
{
	return walk_word(walk, round_down(address, WORD)) >> (address % WORD * 8);
}

static struct parameters read_parameters(struct walk *walk, uint64_t address,
					 const struct layout *layout)
{
	uint64_t first_break = address + layout->first_break;
	uint64_t cache_lists = walk_word(walk, first_break + WORD);
	uint64_t cache_limit = walk_word(walk, first_break + 3 * WORD);
	bool has_caches = cache_lists >= 1 && cache_lists <= 64 && cache_limit <= UINT16_MAX;
	return (struct parameters){
		.first_break = walk_word(walk, first_break),
		.mapped_count = read_int(walk, address + layout->mapped_count),
		.mapped_bytes = walk_word(walk, address + layout->mapped_bytes),
		.huge_page_size = layout->huge_page_size
					  ? walk_word(walk, address + layout->huge_page_size)
					  : 0,
		.cache_limit = has_caches ? cache_limit : 0,
		.has_thread_caches = has_caches,
	};
}

static bool is_possible(struct walk *walk, const struct parameters *reading)
{
	uint64_t huge = reading->huge_page_size;
	if (huge && (!powerof2(huge) || huge < walk->page_size || huge > 16 * GIB))
		return false;
	return reading->first_break
		       ? glibc_mapped_end(walk, reading->first_break) > reading->first_break
		       : !walk->arenas.items[0].system_bytes;
}

static bool counters_agree(struct walk *walk, uint64_t address, const struct layout *layout,
			   const struct parameters *reading)
{
	uint64_t peak_count = read_int(walk, address + layout->mapped_count + PEAK_MAPPED);
	uint64_t peak_bytes = walk_word(walk, address + layout->mapped_bytes + WORD);
	return reading->mapped_count <= peak_count && reading->mapped_bytes <= peak_bytes &&
	       !peak_count == !peak_bytes &&
	       !reading->mapped_count == (reading->mapped_bytes < walk->page_size);
}

static int score(struct walk *walk, uint64_t address, const struct layout *layout,
		 const struct parameters *reading)
{
	const struct arena *main_arena = &walk->arenas.items[0];
	uint64_t ints = address + layout->mapped_count;
	int points = (walk_word(walk, address + TOP_PAD) == DEFAULT_TOP_PAD) +
		     (walk_word(walk, address + ARENA_TEST) == DEFAULT_ARENA_TEST) +
		     (read_int(walk, ints + MOST_MAPPED) == DEFAULT_MOST_MAPPED) +
		     (read_int(walk, ints + IS_TUNED) == 1) +
		     counters_agree(walk, address, layout, reading) + reading->has_thread_caches;
	if (!reading->first_break)
		return points;
	uint64_t first_chunk = roundup(reading->first_break, CHUNK_ALIGNMENT);
	points += !walk_word(walk, first_chunk) &&
		  walk_word(walk, first_chunk + WORD) & PREVIOUS_IS_USED;
	if (main_arena->top % CHUNK_ALIGNMENT == 0)
		points += reading->first_break + main_arena->system_bytes ==
			  main_arena->top + chunk_size(walk, main_arena->top);
	return points;
}

static bool differ(const struct parameters *left, const struct parameters *right)
{
	return left->first_break != right->first_break ||
	       left->mapped_count != right->mapped_count ||
	       left->mapped_bytes != right->mapped_bytes ||
	       left->huge_page_size != right->huge_page_size ||
	       left->cache_limit != right->cache_limit;
}

struct error *glibc_find_parameters(struct walk *walk)
{
	uint64_t main_arena = walk->arenas.items[0].address;
	int best = 0;
	bool is_tied = false;
	for (uint64_t address = main_arena - MIN(main_arena, GREATEST_DISTANCE);
	     address < main_arena + GREATEST_DISTANCE; address += WORD) {
		for (size_t index = 0; index < ARRAY_LENGTH(layouts); index++) {
			struct parameters reading = read_parameters(walk, address, &layouts[index]);
			if (!is_possible(walk, &reading))
				continue;
			int points = score(walk, address, &layouts[index], &reading);
			if (points == best)
				is_tied |= differ(&reading, &walk->parameters);
			if (points > best) {
				best = points;
				is_tied = false;
				walk->parameters = reading;
			}
		}
	}
	if (best < LOWEST_SCORE || is_tied)
		return error_of_kind(ENOENT, "the counters of glibc's allocator are not found");
	return NULL;
}
