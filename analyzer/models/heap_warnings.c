/* Says what the heap model has not seen. */
#include <inttypes.h>

#include "analyzer/models/heap.h"
#include "analyzer/playback/coverage.h"
#include "analyzer/playback/image_names.h"

static bool has_walked_blocks(const struct heap *heap)
{
	VECTOR_FOR_EACH(scan, &heap->scans.list) {
		if (scan->flags & SCAN_WALKED && sum_of_all(scan->totals).blocks)
			return true;
	}
	return false;
}

/* The first of the selected images that has this runtime, or 0. */
static uint32_t find_runtime(const struct playback *playback, enum module_runtime runtime)
{
	const struct catalog *catalog = playback->catalog;
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		if (catalog_module(catalog, mapping->module)->runtime == runtime &&
		    playback_selects(playback, mapping->image))
			return mapping->image;
	}
	return 0;
}

static bool lacks_python_objects(const struct playback *playback)
{
	return !playback->header->has_python_objects && find_runtime(playback, RUNTIME_PYTHON);
}

/* A heap without one allocation more likely means an unseen allocator than a frugal program. */
static struct error *warn_of_silence(const struct heap *heap, struct warnings *warnings)
{
	const struct playback *playback = heap->playback;
	if (heap->live.space != SPACE_HEAP || heap->saw_allocation ||
	    playback->selection.to < playback->status->end_time ||
	    playback_blocks_from(playback) > playback->status->start_time)
		return NULL;
	if (playback_is_census(playback) || has_walked_blocks(heap))
		return NULL;
	const char *cause = "the target may have an allocator of its own; try --space mmap, or "
			    "record with another --via";
	if (coverage_lacks_events(playback, SOURCE_HEAP))
		cause = "they may all be in the part that is missing";
	else if (coverage_lacks_children(playback))
		cause = SILENCE_OF_PARENTS;
	else if (find_runtime(playback, RUNTIME_GO))
		cause = "Go calls no malloc, unless through cgo";
	else if (lacks_python_objects(playback))
		cause = "Python has an allocator of its own; record with --python-objects";
	else if (heap->sample_interval)
		cause = "record with a smaller --sample";
	return warnings_add(warnings, WARNING_LOUD,
			    WARNING_OF_NO_ALLOCATION ", so this report proves nothing: %s", cause);
}

static struct error *remark_on_go(const struct heap *heap, struct warnings *warnings)
{
	const struct catalog *catalog = heap->playback->catalog;
	bool is_of_process = heap->live.space == SPACE_HEAP || heap->live.space == SPACE_MMAP;
	uint32_t image = is_of_process ? find_runtime(heap->playback, RUNTIME_GO) : 0;
	if (!image)
		return NULL;
	return warnings_add(
		warnings, WARNING_REMARK,
		"pid %" PRIu32 " %s runs Go, whose own heap is not in this report. Go's "
		"heap profile (runtime/pprof) has its objects, and `reel memory` how far "
		"they raise the RSS",
		catalog_image(catalog, image)->pid, image_short_name(catalog, image));
}

static struct error *remark_on_python(const struct heap *heap, bool has_shortfall,
				      struct warnings *warnings)
{
	if (heap->scans.list.count && find_runtime(heap->playback, RUNTIME_PYTHON))
		TRY(warnings_add(
			warnings, WARNING_REMARK,
			"Python's collector and arenas point to most objects, so one with a "
			"reference too many counts as held, and its holder says little"));
	if (!has_shortfall || !lacks_python_objects(heap->playback))
		return NULL;
	return warnings_add(warnings, WARNING_REMARK,
			    "Python keeps objects of up to 512 bytes in arenas of its own; record "
			    "with --python-objects to see them");
}

static uint64_t highest_footprint(const void *heap, uint32_t image)
{
	const struct heap_owner *owner = heap_find_owner(heap, image);
	return owner ? owner->footprint.highest : 0;
}

struct error *heap_warn_of_unseen(const struct heap *heap, struct warnings *warnings,
				  bool *misses_much)
{
	TRY(warn_of_silence(heap, warnings));
	TRY(remark_on_go(heap, warnings));
	size_t before = warnings->list.count;
	if (!playback_is_census(heap->playback))
		TRY(rss_check_warn(&heap->rss_check, highest_footprint, heap, warnings,
				   misses_much));
	return remark_on_python(heap, warnings->list.count > before, warnings);
}
