#include "analyzer/playback/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/playback/scans.h"
#include "common/starts_with.h"
#include "common/units.h"

/* A trace can hold any number of them; `reel info` lists all gaps. */
enum { MAX_REASONS_SAID = 5, MAX_NOTES_SAID = 50 };

static struct error *warn_of_file(const struct playback *playback, struct warnings *warnings)
{
	const struct trace_status *status = playback->status;
	if (status->damaged_places && status->damaged_places == status->missing_parts)
		TRY(warnings_add(warnings, WARNING_LOUD,
				 "%s lacks %s between its files; reporting on what they hold",
				 playback->name,
				 format_counted(status->missing_parts, "part").text));
	else if (status->damaged_places)
		TRY(warnings_add(warnings, WARNING_LOUD,
				 "%s is damaged in %s (%s); reporting on what is intact",
				 playback->name,
				 format_counted(status->damaged_places, "place").text,
				 status->first_damage));
	if (status->continues)
		TRY(warnings_add(warnings, status->ended ? WARNING_REMARK : WARNING_LOUD,
				 "the recording goes on after %s, in a file that was not given",
				 format_duration(status->end_time).text));
	else if (!status->ended)
		TRY(warnings_add(warnings, WARNING_LOUD,
				 "%s ends early, after %s; reporting on what it holds",
				 playback->name, format_duration(status->end_time).text));
	if (status->start_time)
		TRY(warnings_add(warnings, WARNING_REMARK, "%s holds only the events from %s on%s",
				 playback->name, format_duration(status->start_time).text,
				 playback->header->sources & (SOURCE_HEAP | SOURCE_KMEM)
					 ? ", and the blocks that were live then"
					 : ""));
	return NULL;
}

struct reason {
	uint32_t label;
	uint64_t count; /* of lost events, or of gaps */
	uint64_t duration; /* in which at least one of the gaps was open */
	uint64_t latest_end;
};

struct reasons {
	struct reason said[MAX_REASONS_SAID];
	size_t count;
	uint64_t others;
};

/* Gaps come in the order of their starts. What lies before `from` is outside the report. */
static void add_gap(struct reason *reason, const struct incident *incident, uint64_t from)
{
	/* Each process has gaps of its own, and theirs overlap. */
	from = MAX(from, MAX(incident->gap_from, reason->latest_end));
	reason->duration += incident->gap_to - MIN(from, incident->gap_to);
	reason->latest_end = MAX(reason->latest_end, incident->gap_to);
}

static void count_reason(struct reasons *reasons, const struct incident *incident, uint64_t count,
			 uint64_t from)
{
	size_t index = 0;
	while (index < reasons->count && reasons->said[index].label != incident->label)
		index++;
	if (index == MAX_REASONS_SAID) {
		reasons->others += count;
		return;
	}
	reasons->count = MAX(reasons->count, index + 1);
	struct reason *reason = &reasons->said[index];
	reason->label = incident->label;
	reason->count += count;
	add_gap(reason, incident, from);
}

static struct error *warn_of_loss(uint64_t count, const char *reason, struct warnings *warnings)
{
	return count ? warnings_add(warnings, WARNING_LOUD, "%s event%s lost: %s",
				    format_count(count).text, count == 1 ? " was" : "s were",
				    reason)
		     : NULL;
}

static struct error *warn_of_losses(const struct playback *playback, const struct reasons *reasons,
				    struct warnings *warnings)
{
	static const char guess[] = "if a buffer was full, try a larger --buffer-size";
	for (const struct reason *reason = reasons->said; reason < reasons->said + reasons->count;
	     reason++)
		TRY(warn_of_loss(reason->count,
				 reason->label ? catalog_string(playback->catalog, reason->label)
					       : guess,
				 warnings));
	return warn_of_loss(reasons->others, "'reel replay --event loss' lists the other reasons",
			    warnings);
}

static struct error *warn_of_gaps(const struct playback *playback, const struct reasons *reasons,
				  struct warnings *warnings)
{
	for (const struct reason *reason = reasons->said; reason < reasons->said + reasons->count;
	     reason++)
		TRY(warnings_add(warnings, WARNING_LOUD, "events went unseen for %s in %s%s%s",
				 format_duration(reason->duration).text,
				 format_counted(reason->count, "gap").text,
				 reason->label ? ": " : "",
				 catalog_string(playback->catalog, reason->label)));
	if (reasons->others)
		TRY(warnings_add(
			warnings, WARNING_LOUD,
			"there are gaps for other reasons too (%s): 'reel info' lists them",
			format_count(reasons->others).text));
	return NULL;
}

static bool any_attached(const struct playback *playback)
{
	for (uint32_t image = 1; image < catalog_count(playback->catalog, TABLE_IMAGES); image++) {
		if (catalog_image(playback->catalog, image)->origin == IMAGE_ATTACHED &&
		    playback_selects(playback, image))
			return true;
	}
	return false;
}

static bool bears_on(const struct incident *incident, unsigned sources, bool cumulative)
{
	return incident->sources & sources && (!incident->before_window || cumulative);
}

static int compare_gaps(const void *left_gap, const void *right_gap)
{
	const struct incident *left = *(const struct incident *const *)left_gap;
	const struct incident *right = *(const struct incident *const *)right_gap;
	return COMPARE(left->gap_from, right->gap_from) ?: COMPARE(left, right);
}

struct error *coverage_list_gaps(const struct playback *playback, unsigned sources, bool cumulative,
				 gap_list *gaps)
{
	for (uint32_t id = 0; id < playback->incidents.count; id++) {
		const struct incident *incident = intern_table_row(&playback->incidents, id);
		if (incident->kind == EVENT_GAP && bears_on(incident, sources, cumulative))
			TRY(VECTOR_PUSH(gaps, incident));
	}
	VECTOR_SORT(gaps, compare_gaps);
	return NULL;
}

uint64_t gap_list_duration(const gap_list *gaps, uint64_t from)
{
	struct reason all = { 0 };
	VECTOR_FOR_EACH(gap, gaps)
		add_gap(&all, *gap, from);
	return all.duration;
}

struct error *coverage_assess(const struct playback *playback, unsigned sources, bool cumulative,
			      struct coverage *coverage, struct warnings *warnings)
{
	*coverage = (struct coverage){ .playback = playback };
	size_t first = warnings->list.count;
	TRY(warn_of_file(playback, warnings));

	struct reasons losses = { 0 };
	uint64_t notes = 0;
	for (uint32_t id = 0; id < playback->incidents.count; id++) {
		const struct incident *incident = intern_table_row(&playback->incidents, id);
		if (!bears_on(incident, sources, cumulative))
			continue;
		if (incident->kind == EVENT_LOSS) {
			coverage->lost += incident->lost;
			count_reason(&losses, incident, incident->lost, 0);
		} else if (incident->kind == EVENT_NOTE && ++notes <= MAX_NOTES_SAID) {
			TRY(warnings_add(warnings, WARNING_LOUD, "%s",
					 catalog_string(playback->catalog, incident->label)));
		}
	}
	if (notes > MAX_NOTES_SAID)
		TRY(warnings_add(warnings, WARNING_LOUD,
				 "the recorder left more warnings (%s): narrow them with --pid",
				 format_count(notes - MAX_NOTES_SAID).text));
	TRY(warn_of_losses(playback, &losses, warnings));
	struct reasons unseen = { 0 };
	gap_list gaps CLEANUP(vector_deinit) = { 0 };
	TRY(coverage_list_gaps(playback, sources, cumulative, &gaps));
	VECTOR_FOR_EACH(gap, &gaps)
		count_reason(&unseen, *gap, 1, cumulative ? 0 : playback->selection.from);
	TRY(warn_of_gaps(playback, &unseen, warnings));
	coverage->gaps = gaps.count;
	coverage->notes = notes;
	coverage->uncertain = coverage->lost || coverage->gaps;

	if (sources & playback->header->sources & (SOURCE_HEAP | SOURCE_KMEM) &&
	    any_attached(playback) && !playback_is_census(playback))
		TRY(warnings_add(warnings, WARNING_REMARK, REMARK_ON_ATTACH "are unknown"));
	for (size_t index = first; index < warnings->list.count; index++)
		warnings->list.items[index].is_of_coverage = true;
	return warnings_merge(warnings, "", &playback->symbols.warnings);
}

uint64_t coverage_drop_warnings(struct warnings *warnings, const char *start)
{
	size_t kept = 0;
	VECTOR_FOR_EACH(warning, &warnings->list) {
		if (starts_with(warning->text, start))
			free(warning->text);
		else
			warnings->list.items[kept++] = *warning;
	}
	uint64_t dropped = warnings->list.count - kept;
	warnings->list.count = kept;
	return dropped;
}

bool coverage_lacks_events(const struct playback *playback, enum source source)
{
	for (uint32_t id = 0; id < playback->incidents.count; id++) {
		const struct incident *incident = intern_table_row(&playback->incidents, id);
		if (incident->lost && incident->sources & source)
			return true;
	}
	return !trace_is_whole(playback->status) || playback->status->continues;
}

uint64_t coverage_missing_time(const struct playback *playback)
{
	uint64_t time = 0;
	for (uint32_t id = 0; id < playback->incidents.count; id++) {
		const struct incident *incident = intern_table_row(&playback->incidents, id);
		uint64_t from = MAX(incident->gap_from, playback_start(playback));
		if (incident->kind == EVENT_GAP && incident->sources == SOURCE_ALL)
			time += incident->gap_to - MIN(from, incident->gap_to);
	}
	return time;
}

bool coverage_lacks_window(const struct playback *playback)
{
	uint64_t missing = coverage_missing_time(playback);
	return missing && missing >= playback_end(playback) - playback_start(playback);
}

bool coverage_lacks_children(const struct playback *playback)
{
	for (uint32_t id = 0; id < playback->incidents.count; id++) {
		const struct incident *incident = intern_table_row(&playback->incidents, id);
		if (incident->kind == EVENT_NOTE &&
		    starts_with(catalog_string(playback->catalog, incident->label),
				NOTE_OF_CHILDREN))
			return true;
	}
	return false;
}
