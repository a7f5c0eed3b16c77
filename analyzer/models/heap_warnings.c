/* Says what the heap model has not seen. */
#include <inttypes.h>

#include "analyzer/models/heap.h"
#include "analyzer/playback/coverage.h"

static bool has_walked_blocks(const struct heap *heap)
{
	VECTOR_FOR_EACH(scan, &heap->scans.list) {
		if (scan->flags & SCAN_WALKED && sum_of_all(scan->totals).blocks)
			return true;
	}
	return false;
}

/* The first of the selected images that has Go's runtime, or 0. */
static uint32_t find_go(const struct playback *playback)
{
	const struct catalog *catalog = playback->catalog;
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		if (catalog_module(catalog, mapping->module)->is_go &&
		    playback_selects(playback, mapping->image))
			return mapping->image;
	}
	return 0;
}

/* A heap without one allocation more likely means an unseen allocator than a frugal program. */
static struct error *warn_of_silence(const struct heap *heap, struct warnings *warnings)
{
	const struct playback *playback = heap->playback;
	if (heap->live.space != SPACE_HEAP || heap->saw_allocation ||
	    playback->selection.to < playback->status->end_time)
		return NULL;
	if (playback_is_census(playback) || has_walked_blocks(heap))
		return NULL;
	const char *cause = "the target may have an allocator of its own; try --space mmap, or "
			    "record with another --via";
	if (coverage_lacks_events(playback, SOURCE_HEAP))
		cause = "they may all be in the part that is missing";
	else if (coverage_lacks_children(playback))
		cause = SILENCE_OF_PARENTS;
	else if (find_go(playback))
		cause = "Go calls no malloc, unless through cgo";
	else if (heap->sample_interval)
		cause = "record with a smaller --sample";
	return warnings_add(warnings, WARNING_LOUD,
			    "NO ALLOCATION WAS RECORDED, so this report proves nothing: %s", cause);
}

static struct error *remark_on_go(const struct heap *heap, struct warnings *warnings)
{
	const struct catalog *catalog = heap->playback->catalog;
	bool is_of_process = heap->live.space == SPACE_HEAP || heap->live.space == SPACE_MMAP;
	uint32_t image = is_of_process ? find_go(heap->playback) : 0;
	if (!image)
		return NULL;
	return warnings_add(
		warnings, WARNING_REMARK,
		"pid %" PRIu32 " %s runs Go, whose own heap is not in this report. Go's "
		"heap profile (runtime/pprof) has its objects, and `reel memory` how far "
		"they raise the RSS",
		catalog_image(catalog, image)->pid, image_short_name(catalog, image));
}

static uint64_t highest_footprint(const void *context, uint32_t image)
{
	const struct heap *heap = context;
	const struct heap_owner *owner =
		image < heap->live.owners.count ? heap_owner(heap, image) : NULL;
	return owner ? owner->footprint.highest : 0;
}

struct error *heap_warn_of_unseen(const struct heap *heap, struct warnings *warnings,
				  bool *misses_much)
{
	TRY(warn_of_silence(heap, warnings));
	TRY(remark_on_go(heap, warnings));
	if (playback_is_census(heap->playback))
		return NULL;
	return rss_check_warn(&heap->rss_check, highest_footprint, heap, warnings, misses_much);
}
