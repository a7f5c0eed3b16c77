#include "recorder/sources/scan/glibc/heap.h"

#include <errno.h>

#include "common/starts_with.h"
#include "recorder/sources/scan/glibc/walk.h"

void glibc_heap_deinit(struct glibc_heap *heap)
{
	vector_deinit(&heap->blocks);
	vector_deinit(&heap->memory);
	*heap = (struct glibc_heap){ 0 };
}

uint64_t glibc_usable_size(uint64_t asked)
{
	return MAX(roundup(asked + WORD, CHUNK_ALIGNMENT), SMALLEST_CHUNK) - WORD;
}

struct error *glibc_inconsistent(const char *reason)
{
	return error_of_kind(EAGAIN, "glibc's heap is inconsistent: %s", reason);
}

uint64_t glibc_mapped_end(const struct walk *walk, uint64_t address)
{
	const struct span *mapped = spans_find(&walk->mapped, address);
	return mapped ? mapped->end : address;
}

struct error *glibc_list_unclaimed(struct walk *walk, span_list *pages)
{
	const struct snapshot *snapshot = walk->reader.snapshot;
	spans_unite(&walk->heap->memory);
	VECTOR_FOR_EACH(run, &snapshot->runs) {
		const struct area *area = memory_map_find(&snapshot->map, run->start);
		/* The kernel gives the break's name to a mapping that has merged with it too. */
		if (area && !area->is_shared &&
		    (area->kind == AREA_ANONYMOUS || area->kind == AREA_BREAK ||
		     starts_with(area->name, "/anon_hugepage")))
			TRY(spans_add_outside(pages, *run, &walk->heap->memory));
	}
	return NULL;
}

void glibc_count_free(struct walk *walk, uint64_t chunk, uint64_t size)
{
	walk->heap->free_chunks++;
	walk->heap->free_bytes += size;
	struct span rest = { chunk, chunk + size };
	for (struct words words; snapshot_next(&walk->reader, &rest, &words);)
		walk->heap->resident_free_bytes += words.count * WORD;
}

static void walk_deinit(struct walk *walk)
{
	vector_deinit(&walk->mapped);
	vector_deinit(&walk->arenas);
	vector_deinit(&walk->segments);
	vector_deinit(&walk->cache_sized);
	free(walk->cached);
}

static struct error *take_steps(struct walk *walk)
{
	VECTOR_FOR_EACH(area, &walk->reader.snapshot->map)
		TRY(VECTOR_PUSH(&walk->mapped, (struct span){ area->start, area->end }));
	spans_unite(&walk->mapped);

	TRY(glibc_find_arenas(walk));
	if (!walk->arenas.count)
		return NULL;
	TRY(glibc_find_parameters(walk));
	TRY(glibc_find_segments(walk));
	TRY(glibc_find_mapped_chunks(walk));
	if (!walk->segments.count) {
		/* Newer versions set up the main arena before anything is allocated. */
		glibc_heap_deinit(walk->heap);
		return NULL;
	}
	spans_unite(&walk->heap->memory);
	TRY(glibc_index_segments(walk));
	TRY(glibc_mark_thread_caches(walk));
	TRY(glibc_mark_fastbins(walk));
	return glibc_list_blocks(walk);
}

struct error *glibc_heap_walk(const struct snapshot *snapshot, const struct glibc_clues *clues,
			      struct glibc_heap *heap)
{
	struct walk walk CLEANUP(walk_deinit) = {
		.reader = { .snapshot = snapshot },
		.clues = clues,
		.heap = heap,
		.page_size = getpagesize(),
	};
	struct error *error = take_steps(&walk);
	if (error)
		glibc_heap_deinit(heap);
	return error;
}
