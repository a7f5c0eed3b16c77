#include "analyzer/models/scan_coverage.h"

#include <inttypes.h>

#include "analyzer/models/heap_leaks.h"
#include "analyzer/models/scan_refusals.h"
#include "analyzer/playback/image_names.h"

/* A trace can hold any number of reasons for refusals; `reel info` lists them all. */
enum { MOST_REASONS_SAID = 2 };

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
	uint64_t unreadable = 0;
	VECTOR_FOR_EACH(scan, scans) {
		if (!((*scan)->flags & flag))
			continue;
		first = first ?: *scan;
		count++;
		scan_sum_add(&unreadable, (*scan)->spaces[SCAN_UNREADABLE_PAGES]);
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
				    who.text, unreadable ? format_size(unreadable).text : "some");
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

static struct block_sum own_total(const struct scan *scan, enum block_class block_class)
{
	return scan->flags & SCAN_INHERITED
		       ? block_sum_less(scan->totals[block_class], scan->unrecorded[block_class])
		       : scan->totals[block_class];
}

static struct error *add_scan(struct scan_coverage *coverage, const struct scan *scan)
{
	coverage->is_at_exit = scan->is_at_exit && (coverage->is_at_exit || !coverage->scans.count);
	coverage->common_flags =
		scan->flags & (coverage->scans.count ? coverage->common_flags : UINT64_MAX);
	coverage->flags |= scan->flags;
	coverage->found_blocks |= sum_of_all(scan->totals).blocks > 0;
	return VECTOR_PUSH(&coverage->scans, scan);
}

static struct error *find_departed(struct scan_coverage *coverage, const struct heap *heap)
{
	VECTOR_FOR_EACH(scan, &coverage->scans) {
		if ((*scan)->is_at_exit || !heap_owner(heap, (*scan)->image)->outlives_window)
			TRY(map_set(&coverage->departed, (*scan)->image, 0));
	}
	if (coverage->departed.count == coverage->scans.count)
		map_deinit(&coverage->departed);
	return NULL;
}

static void add_up(struct scan_coverage *coverage, const struct playback *playback)
{
	uint64_t most = 0;
	VECTOR_FOR_EACH(slot, &coverage->scans) {
		const struct scan *scan = *slot;
		bool counts = scan_counts_unrecorded(playback, scan);
		bool has_departed = map_find(&coverage->departed, scan->image);
		struct block_sum gone = { 0 };
		for (int index = 0; index < CLASS_COUNT; index++) {
			bool is_gone = has_departed && !class_is_lost(index);
			block_sum_add(is_gone ? &gone : &coverage->totals[index],
				      own_total(scan, index));
			if (counts && !is_gone)
				block_sum_add(&coverage->unrecorded[index],
					      scan->unrecorded[index]);
		}
		coverage->has_sure_unrecorded_loss |= counts && !(scan->flags & SCAN_DOUBTS) &&
						      sum_of_lost(scan->unrecorded).blocks;
		scan_sum_add(&coverage->departed_bytes, gone.bytes);
		if (has_departed && counts)
			scan_sum_add(&coverage->departed_unrecorded,
				     sum_of_held(scan->unrecorded).bytes);
		if (has_departed && gone.bytes >= most) {
			most = gone.bytes;
			coverage->largest_departed = scan->image;
		}
	}
}

struct error *scan_coverage_warn_of_departed(const struct scan_coverage *coverage,
					     const struct playback *playback, uint64_t bytes,
					     struct warnings *warnings)
{
	if (!bytes)
		return NULL;
	bool is_one = coverage->departed.count == 1;
	return warnings_add(warnings, WARNING_REMARK,
			    "%s that %s exited process%s held does not count as held; 'reel "
			    "holders --pid %" PRIu32 "' shows %s",
			    format_size(bytes).text, format_count(coverage->departed.count).text,
			    is_one ? "" : "es",
			    catalog_image(playback->catalog, coverage->largest_departed)->pid,
			    is_one ? "it" : "the largest");
}

static struct error *warn_of_refusals(const struct catalog *catalog,
				      const struct intern_table *groups, struct warnings *warnings)
{
	uint64_t others = 0;
	for (uint32_t id = 0; id < groups->count; id++) {
		const struct refusal_group *group = intern_table_row(groups, id);
		struct process_words who =
			name_processes(catalog, group->first->image, group->count);
		const char *reason = catalog_string(catalog, group->reason);
		if (id >= MOST_REASONS_SAID)
			others += group->count;
		else if (group->count == 1)
			TRY(warnings_add(
				warnings, WARNING_LOUD, "the scan of %s at %s was refused%s: %s",
				who.text, format_duration(group->first->moment).text,
				group->with_scan ? ", so an earlier one is used" : "", reason));
		else
			TRY(warnings_add(warnings, WARNING_LOUD,
					 "the scans of %s were refused%s: %s", who.text,
					 group->with_scan
						 ? ", so earlier ones are used where there are any"
						 : "",
					 reason));
	}
	if (!others)
		return NULL;
	return warnings_add(warnings, WARNING_LOUD, "%s %s refused too: 'reel info' says why",
			    format_counted(others, "other scan").text,
			    others == 1 ? "was" : "were");
}

/* Some processes that needed a scan. */
struct unscanned {
	uint32_t first;
	uint64_t count;
};

static struct error *warn_of_unscanned(const struct catalog *catalog, struct unscanned unscanned,
				       const char *remark, struct warnings *warnings)
{
	if (!unscanned.count)
		return NULL;
	return warnings_add(warnings, WARNING_LOUD,
			    "there is no scan of %s%s, so what is lost or held there is unknown",
			    name_processes(catalog, unscanned.first, unscanned.count).text, remark);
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
	bool is_whole = !playback->selection.from && playback->selection.to == UINT64_MAX;
	struct unscanned ended = { 0 };
	struct unscanned others = { 0 };
	struct intern_table refusals CLEANUP(intern_table_deinit);
	refusal_groups_init(&refusals);
	for (uint32_t id = 1; id < catalog_count(playback->catalog, TABLE_IMAGES); id++) {
		const struct heap_owner *owner = heap_find_owner(heap, id);
		bool is_replaced = was_replaced(heap, id, owner);
		if (!playback_selects(playback, id) || (is_replaced && is_of_leaks))
			continue;
		const struct scan *scan = scans_latest(&heap->scans, id);
		const struct scan *refusal = scans_refusal(&heap->scans, id);
		if (scan)
			TRY(add_scan(coverage, scan));
		if (refusal)
			TRY(refusal_groups_add(&refusals, &heap->scans, refusal));
		coverage->refused += refusal != NULL;
		if (scan || refusal || is_replaced || !needs_scan(heap, id, owner))
			continue;
		bool has_ended =
			owner ? !owner->outlives_window
			      : map_find(&playback->exited,
					 catalog_image(playback->catalog, id)->pid) != NULL;
		struct unscanned *unscanned = is_whole && has_ended ? &ended : &others;
		if (!unscanned->count++)
			unscanned->first = id;
	}
	coverage->unscanned = ended.count + others.count;
	TRY(find_departed(coverage, heap));
	add_up(coverage, playback);
	TRY(warn_of_refusals(playback->catalog, &refusals, warnings));
	TRY(warn_of_unscanned(playback->catalog, ended, ", which may have been killed", warnings));
	TRY(warn_of_unscanned(playback->catalog, others, is_whole ? "" : " in the window",
			      warnings));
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
	if (!scan_coverage_count(coverage))
		return "it has no scan that tells lost blocks from held ones; record with --scan";
	if (coverage->unscanned)
		return "a process was not scanned; choose with --command or --pid";
	if (coverage->flags & SCAN_UNCERTAINTIES)
		return "a scan is uncertain";
	return coverage->flags & SCAN_PARTIAL ? "a scan is partial" : NULL;
}
