/* Finds the main arena among libc's variables, as the one whose ring of arenas leads back to it. */
#include <errno.h>

#include "recorder/sources/scan/glibc/walk.h"

/* The first word of an arena is its lock and then its flags. */
#define LOCK_BITS UINT64_C(0xffffffff)
#define IS_NOT_CONTIGUOUS (UINT64_C(2) << 32)

enum { MOST_ARENAS = 1 << 16 };

/* From 2.27 on, before that, and from 2.43 on. */
static const uint64_t top_offsets[] = { 96, 88, 8 };

/* Such an arena follows the header of its first heap, which grew in 2.35 and points to it. */
static bool is_other_arena(struct walk *walk, uint64_t address)
{
	uint64_t offset = address & (walk->page_size - 1);
	return (offset == 32 || offset == 48) && walk_word(walk, address - offset) == address;
}

static uint64_t next_arena(struct walk *walk, uint64_t arena, uint64_t top_offset)
{
	return walk_word(walk, arena + top_offset + ARENA_NEXT);
}

static bool ring_closes(struct walk *walk, uint64_t main_arena, uint64_t top_offset)
{
	uint64_t arena = next_arena(walk, main_arena, top_offset);
	for (size_t count = 0; count < MOST_ARENAS && is_other_arena(walk, arena); count++)
		arena = next_arena(walk, arena, top_offset);
	return arena == main_arena;
}

/* A few bins may be in the middle of a change, which is for a later step to report. */
static bool has_bins(struct walk *walk, uint64_t first_bin)
{
	size_t linked = 0;
	for (uint64_t index = 0; index < BIN_COUNT; index++) {
		uint64_t bin = first_bin + index * CHUNK_ALIGNMENT;
		uint64_t first = walk_word(walk, bin + CHUNK_HEADER);
		linked += first % WORD == 0 && walk_word(walk, first + CHUNK_HEADER + WORD) == bin;
	}
	return linked > BIN_COUNT / 2;
}

static bool is_untouched(struct walk *walk, uint64_t arena, uint64_t top_offset)
{
	for (uint64_t offset = WORD; offset < top_offset + ARENA_NEXT; offset += WORD) {
		if (walk_word(walk, arena + offset))
			return false;
	}
	return true;
}

struct search {
	uint64_t main_arena;
	size_t found;
	bool saw_untouched;
};

/* Tries a word as the main arena's link to the next. */
static void try_link(struct walk *walk, uint64_t address, uint64_t value, struct search *search)
{
	bool leads_on = is_other_arena(walk, value);
	for (size_t index = 0; index < ARRAY_LENGTH(top_offsets); index++) {
		uint64_t top_offset = top_offsets[index];
		uint64_t arena = address - ARENA_NEXT - top_offset;
		if (value != arena && !leads_on)
			continue;
		if (!has_bins(walk, arena + top_offset)) {
			search->saw_untouched |= !leads_on && is_untouched(walk, arena, top_offset);
		} else if (ring_closes(walk, arena, top_offset)) {
			search->main_arena = arena;
			search->found++;
			walk->top_offset = top_offset;
		}
	}
}

static struct error *read_ring(struct walk *walk, uint64_t main_arena)
{
	uint64_t address = main_arena;
	do {
		uint64_t state = walk_word(walk, address);
		/* Its holder may have chunks in hand that are on no list, and would seem lost. */
		if (state & LOCK_BITS)
			return glibc_inconsistent("a thread is changing an arena");
		uint64_t members = address + walk->top_offset;
		struct arena arena = {
			.address = address,
			.top = walk_word(walk, members),
			.system_bytes = walk_word(walk, members + ARENA_SYSTEM_BYTES),
			.is_main = address == main_arena,
			.is_contiguous = !(state & IS_NOT_CONTIGUOUS),
		};
		TRY(VECTOR_PUSH(&walk->arenas, arena));
		address = next_arena(walk, address, walk->top_offset);
	} while (address != main_arena);
	return VECTOR_PUSH(&walk->heap->memory,
			   (struct span){ main_arena, main_arena + walk->top_offset + ARENA_END });
}

struct error *glibc_find_arenas(struct walk *walk)
{
	struct search search = { 0 };
	struct snapshot_reader reader = { .snapshot = walk->reader.snapshot };
	VECTOR_FOR_EACH(data, walk->clues->data) {
		struct span rest = *data;
		for (struct words words; snapshot_next(&reader, &rest, &words);) {
			for (size_t index = 0; index < words.count; index++)
				try_link(walk, words.address + index * WORD, words.items[index],
					 &search);
		}
	}
	if (search.found > 1)
		return error_of_kind(ENOENT, "glibc's allocator has several main arenas");
	if (search.found)
		return read_ring(walk, search.main_arena);
	return search.saw_untouched
		       ? NULL
		       : error_of_kind(ENOENT, "no arena of a known version of glibc is found");
}
