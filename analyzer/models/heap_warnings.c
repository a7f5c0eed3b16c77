/* Says what the heap model has not seen. */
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
	else if (heap->sample_interval)
		cause = "record with a smaller --sample";
	return warnings_add(warnings, WARNING_LOUD,
			    "NO ALLOCATION WAS RECORDED, so this report proves nothing: %s", cause);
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
	if (playback_is_census(heap->playback))
		return NULL;
	return rss_check_warn(&heap->rss_check, highest_footprint, heap, warnings, misses_much);
}
