#include "analyzer/models/scan_coverage.h"

#include <inttypes.h>

#include "analyzer/models/heap_leaks.h"

/* A trace can hold any number of refusals; `reel info` lists them all. */
enum { MOST_REFUSALS_SAID = 3 };

bool scan_counts_unrecorded(const struct playback *playback, const struct scan *scan)
{
	/* An exact recording lacks only the blocks that are older than itself. */
	bool is_before_window = playback->selection.from && !playback->header->sample_interval &&
				!playback_is_census(playback);
	return !(scan->flags & SCAN_INHERITED) && !is_before_window;
}

struct process_words {
	char text[160];
};

/* "pid 12 server", or "pid 12 server and 3 other processes". */
static struct process_words name_processes(const struct catalog *catalog, uint32_t image,
					   uint64_t count)
{
	struct process_words words;
	int length = snprintf(words.text, sizeof(words.text), "pid %" PRIu32 " %.64s",
			      catalog_image(catalog, image)->pid, image_short_name(catalog, image));
	if (count > 1)
		snprintf(words.text + length, sizeof(words.text) - length,
			 " and %.32s other process%s", format_count(count - 1).text,
			 count > 2 ? "es" : "");
	return words;
}

static struct error *warn_of_flag(const struct catalog *catalog, const scan_list *scans,
				  enum scan_flag flag, struct warnings *warnings)
{
	const struct scan *first = NULL;
	uint64_t count = 0;
	struct block_sum unreadable = { 0 };
	VECTOR_FOR_EACH(scan, scans) {
		if (!((*scan)->flags & flag))
			continue;
		first = first ?: *scan;
		count++;
		block_sum_add(
			&unreadable,
			(struct block_sum){ .bytes = (*scan)->spaces[SCAN_UNREADABLE_PAGES] });
	}
	if (!first)
		return NULL;
	struct process_words who = name_processes(catalog, first->image, count);
	switch (flag) {
	case SCAN_PARTIAL:
		return warnings_add(
			warnings, WARNING_LOUD,
			"the scan of %s is partial: without glibc's allocator it knows only the "
			"recorded blocks, and can tell only which of them nothing points to. For "
			"all verdicts and for holders, record from the start and without --sample",
			who.text);
	case SCAN_AFTER_LOSS:
		return warnings_add(warnings, WARNING_LOUD,
				    "the scan of %s is uncertain: events were lost or went unseen "
				    "before it",
				    who.text);
	case SCAN_UNREADABLE:
		return warnings_add(warnings, WARNING_LOUD,
				    "the scan of %s is uncertain: %s of the memory could not be "
				    "read, and blocks that are held from there look lost",
				    who.text,
				    unreadable.bytes ? format_size(unreadable.bytes).text : "some");
	case SCAN_DISTURBED:
		return warnings_add(warnings, WARNING_LOUD,
				    "the scan of %s is uncertain: a thread was in the middle of a "
				    "call of the allocator; scan again",
				    who.text);
	default:
		return warnings_add(warnings, WARNING_LOUD,
				    "the scan of %s is uncertain: %s keeps pointers in forms that "
				    "a scan cannot follow, so blocks that it holds look lost",
				    who.text,
				    first->label ? catalog_string(catalog, first->label)
						 : "its runtime");
	}
}

struct error *scans_warn_of_flags(const struct playback *playback, const scan_list *scans,
				  struct warnings *warnings)
{
	static const enum scan_flag flags[] = { SCAN_PARTIAL, SCAN_AFTER_LOSS, SCAN_UNREADABLE,
						SCAN_DISTURBED, SCAN_HIDDEN_POINTERS };
	for (size_t index = 0; index < ARRAY_LENGTH(flags); index++)
		TRY(warn_of_flag(playback->catalog, scans, flags[index], warnings));
	return NULL;
}

static struct error *add_scan(struct scan_coverage *coverage, const struct playback *playback,
			      const struct scan *scan)
{
	coverage->is_at_exit = scan->is_at_exit && (coverage->is_at_exit || !coverage->scans.count);
	coverage->common_flags =
		scan->flags & (coverage->scans.count ? coverage->common_flags : UINT64_MAX);
	coverage->flags |= scan->flags;
	coverage->found_blocks |= sum_of_all(scan->totals).blocks > 0;
	bool counts = scan_counts_unrecorded(playback, scan);
	for (int index = 0; index < CLASS_COUNT; index++) {
		block_sum_add(&coverage->totals[index],
			      scan->flags & SCAN_INHERITED
				      ? block_sum_less(scan->totals[index], scan->unrecorded[index])
				      : scan->totals[index]);
		if (counts)
			block_sum_add(&coverage->unrecorded[index], scan->unrecorded[index]);
	}
	coverage->has_sure_unrecorded_loss |=
		counts && !(scan->flags & SCAN_DOUBTS) && sum_of_lost(scan->unrecorded).blocks;
	return VECTOR_PUSH(&coverage->scans, scan);
}

static struct error *add_refusal(struct scan_coverage *coverage, const struct heap *heap,
				 const struct scan *refusal, struct warnings *warnings)
{
	const struct catalog *catalog = heap->playback->catalog;
	if (++coverage->refused > MOST_REFUSALS_SAID)
		return warnings_add(warnings, WARNING_LOUD,
				    "other scans were refused too: 'reel info' lists them");
	return warnings_add(
		warnings, WARNING_LOUD, "the scan of %s at %s was refused%s: %s",
		name_processes(catalog, refusal->image, 1).text,
		format_duration(refusal->moment).text,
		scans_latest(&heap->scans, refusal->image) ? ", so an earlier one is used" : "",
		catalog_string(catalog, refusal->label));
}

/* Whether it may have had blocks in the window that were live at its end. */
static bool needs_scan(const struct heap *heap, uint32_t id, const struct heap_owner *owner)
{
	const struct playback *playback = heap->playback;
	const struct image *image = catalog_image(playback->catalog, id);
	if (image->start_time > playback->selection.to ||
	    (owner && owner->live.end_time < playback->selection.from))
		return false;
	if (image->origin == IMAGE_ATTACHED || (owner && heap->sample_interval))
		return true;
	if (!owner)
		return false;
	OWNER_FOR_EACH_SITE(site, heap, owner) {
		if (site->leaked.blocks > 0)
			return true;
	}
	return false;
}

/* An image without a single event has no owner, so only its successor shows how it ended. */
static bool was_replaced(const struct heap *heap, uint32_t id, const struct heap_owner *owner)
{
	if (owner)
		return owner->live.state == OWNER_REPLACED;
	const struct catalog *catalog = heap->playback->catalog;
	const struct live_owner *current =
		map_get_pointer(&heap->live.current_of_pid, catalog_image(catalog, id)->pid);
	return current && catalog_image(catalog, current->id)->origin == IMAGE_EXEC;
}

struct error *scan_coverage_assess(struct scan_coverage *coverage, const struct heap *heap,
				   bool is_of_leaks, struct warnings *warnings)
{
	const struct playback *playback = heap->playback;
	if (!heap->scans.saw_any)
		return NULL;
	uint32_t first_unscanned = 0;
	for (uint32_t id = 1; id < catalog_count(playback->catalog, TABLE_IMAGES); id++) {
		const struct heap_owner *owner =
			id < heap->live.owners.count ? heap_owner(heap, id) : NULL;
		bool is_replaced = was_replaced(heap, id, owner);
		if (!playback_selects(playback, id) || (is_replaced && is_of_leaks))
			continue;
		const struct scan *scan = scans_latest(&heap->scans, id);
		const struct scan *refusal = scans_refusal(&heap->scans, id);
		if (scan)
			TRY(add_scan(coverage, playback, scan));
		if (refusal)
			TRY(add_refusal(coverage, heap, refusal, warnings));
		if (!scan && !refusal && !is_replaced && needs_scan(heap, id, owner) &&
		    !coverage->unscanned++)
			first_unscanned = id;
	}
	if (coverage->unscanned)
		TRY(warnings_add(
			warnings, WARNING_LOUD,
			"there is no scan of %s%s, so what is lost or held there is unknown",
			name_processes(playback->catalog, first_unscanned, coverage->unscanned)
				.text,
			playback->selection.from || playback->selection.to != UINT64_MAX
				? " in the window"
				: ", which may have been killed"));
	return scans_warn_of_flags(playback, &coverage->scans, warnings);
}

struct error *scan_coverage_amend(const struct scan_coverage *scans, struct coverage *coverage,
				  struct warnings *warnings)
{
	if (!(scans->common_flags & SCAN_WALKED) || scans->flags & SCAN_PARTIAL ||
	    scans->unscanned || scans->refused || !scans->found_blocks)
		return NULL;
	/* The process was idle, and its allocator is glibc's after all. */
	coverage->notes =
		excess(coverage->notes, coverage_drop_warnings(warnings, NOTE_OF_SILENCE));
	if (!coverage_drop_warnings(warnings, REMARK_ON_ATTACH))
		return NULL;
	return warnings_add(warnings, WARNING_REMARK, REMARK_ON_ATTACH "have no stacks");
}

const char *scan_coverage_flaw(const struct scan_coverage *coverage)
{
	if (coverage->refused)
		return "a scan was refused";
	if (!coverage->scans.count)
		return "it has no scan that tells lost blocks from held ones; record with --scan";
	if (coverage->unscanned)
		return "a process was not scanned; choose with --command or --pid";
	if (coverage->flags & SCAN_UNCERTAINTIES)
		return "a scan is uncertain";
	return coverage->flags & SCAN_PARTIAL ? "a scan is partial" : NULL;
}
