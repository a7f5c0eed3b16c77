/* What a reader must be told of a profile. */
#include <inttypes.h>

#include "analyzer/models/profile_builder.h"
#include "analyzer/playback/image_names.h"

static struct error *warn_of_cut_stacks(struct profile *profile)
{
	uint64_t value = 0;
	VECTOR_FOR_EACH(entry, &profile->entries)
		value += symbols_call(profile->symbols, entry->call)->cut ? entry->value : 0;
	if (!value)
		return NULL;
	double percent = 100 * (double)value / (double)profile->value;
	return warnings_add(&profile->warnings, WARNING_REMARK,
			    "%s%.1f%% of the total (%s) is in stacks that are cut: their outermost "
			    "frames are missing",
			    percent < 0.1 ? "under " : "", fmax(percent, 0.1),
			    profile_format(profile, value).text);
}

struct error *profile_warn_of_sums(struct profile *profile)
{
	TRY(warn_of_cut_stacks(profile));
	uint64_t uncertain = 0;
	VECTOR_FOR_EACH(entry, &profile->entries)
		uncertain += entry->uncertain;
	if (uncertain)
		TRY(warnings_add(
			&profile->warnings, WARNING_REMARK,
			"%s site%s uncertain: events there may have gone unseen or come late",
			format_count(uncertain).text, uncertain == 1 ? " is" : "s are"));
	/* What has no small sample may still have had small blocks. */
	if (profile->estimated)
		TRY(warnings_add(
			&profile->warnings, WARNING_REMARK,
			"figures are estimates from one allocation per %s%s%s%s%s; small sites may "
			"be missing",
			profile_is_merged(profile) ? "up to " : "",
			format_size(profile->playback->header->sample_interval).text,
			profile->variance > 0 ? ", and the total is within " : "",
			profile->variance > 0
				? profile_format(profile, profile_margin(profile, profile->variance,
									 profile->count))
					  .text
				: "",
			profile->variance > 0 ? " with 95% confidence" : ""));
	bool is_mixed =
		profile->runtime_bytes && profile->runtime_bytes < profile->suppressed_bytes;
	if (profile->suppressed_blocks)
		TRY(warnings_add(&profile->warnings, WARNING_REMARK,
				 "%s in %s block%s suppressed%s%s",
				 format_size(profile->suppressed_bytes).text,
				 format_count(profile->suppressed_blocks).text,
				 profile->suppressed_blocks == 1 ? " is" : "s is",
				 is_mixed ? ", of which the runtime keeps " : "",
				 is_mixed ? format_size(profile->runtime_bytes).text : ""));
	return NULL;
}

static struct error *warn_of_silence(const struct analysis *analysis, struct profile *profile)
{
	if (cost_rows[profile->cost].is_memory)
		return heap_warn_of_unseen(analysis->heap, &profile->warnings,
					   &profile->misses_much);
	if (profile->count)
		return NULL;
	const char *cause = profile->cost == COST_OFF_CPU
				    ? "no thread left the CPU"
				    : "the target was idle, or ran too briefly";
	if (profile->filtered_value || analysis->playback->selection.tids.count)
		cause = "none passes --tid, --focus and --ignore";
	else if (coverage_lacks_events(profile->playback, analysis_source(analysis, profile->cost)))
		cause = "they may all be in the part that is missing";
	else if (coverage_lacks_children(profile->playback))
		cause = SILENCE_OF_PARENTS;
	return warnings_add(&profile->warnings, WARNING_LOUD, "there is no %s: %s",
			    profile->cost == COST_CPU ? "CPU sample" : "wait", cause);
}

static struct error *warn_of_unscanned(const struct scans *scans, struct profile *profile)
{
	/* A process that runs on has always allocated a little since its last scan. */
	enum { NOTABLE_PART = 10 };

	uint64_t bytes = 0;
	VECTOR_FOR_EACH(entry, &profile->entries) {
		const struct scan *scan = scans_latest(scans, entry->image);
		if (scan && !(scan->flags & SCAN_PARTIAL))
			bytes += entry_classes(profile, entry).bytes[CLASS_UNSCANNED];
	}
	if (bytes <= profile->value / NOTABLE_PART)
		return NULL;
	return warnings_add(&profile->warnings, WARNING_REMARK,
			    "%s was allocated after its process's last scan, and is unscanned",
			    format_size(bytes).text);
}

/* A headline speaks of the processes that run on, and a service may have been restarted. */
static struct error *remark_on_exits(const struct heap *heap, struct profile *profile)
{
	const struct playback *playback = profile->playback;
	if (playback->last_kill.kind == EVENT_EXIT) {
		uint32_t image = playback_image(playback, &playback->last_kill);
		TRY(warnings_add(&profile->warnings, WARNING_REMARK,
				 "pid %" PRIu32 " %s was ended at %s by SIGKILL, which is what the "
				 "OOM killer sends",
				 catalog_image(playback->catalog, image)->pid,
				 image_short_name(playback->catalog, image),
				 format_duration(playback->last_kill.time).text));
	}
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(entry, &profile->entries)
		bytes += heap_is_running(heap, entry->image) ? 0 : entry->value;
	if (!profile->is_running || 2 * bytes <= profile->value)
		return NULL;
	return warnings_add(&profile->warnings, WARNING_REMARK,
			    "%s of this is of processes that have ended, and so is in use no more",
			    format_size(bytes).text);
}

struct error *profile_add_warnings(const struct analysis *analysis, struct profile *profile)
{
	TRY(warn_of_silence(analysis, profile));
	/* In a fleet that is thinly sampled, that is the lot of some. */
	if (analysis->query.is_to_be_merged && profile->estimated &&
	    coverage_drop_warnings(&profile->warnings, WARNING_OF_NO_ALLOCATION))
		TRY(warnings_add(&profile->warnings, WARNING_REMARK, "no allocation was sampled"));
	TRY(coverage_assess(analysis->playback, analysis_source(analysis, profile->cost),
			    cost_rows[profile->cost].cumulative, &profile->coverage,
			    &profile->warnings));
	TRY(scan_coverage_amend(&profile->scans, &profile->coverage, &profile->warnings));
	profile->uncertain |=
		profile->coverage.uncertain || scan_coverage_is_uncertain(&profile->scans);
	if (profile->cost == COST_LEAKED && profile_has_scan(profile)) {
		TRY(warn_of_unscanned(&analysis->heap->scans, profile));
		TRY(scan_coverage_warn_of_departed(&profile->scans, profile->playback,
						   profile_departed(profile), &profile->warnings));
	}
	if (profile->cost == COST_LEAKED && space_source(profile->space) == SOURCE_HEAP)
		TRY(remark_on_exits(analysis->heap, profile));
	struct block_sum unrecorded = sum_of_lost(profile->scans.unrecorded);
	if (profile->cost == COST_LOST && unrecorded.blocks && !profile->estimated)
		TRY(warnings_add(
			&profile->warnings, WARNING_LOUD,
			"%s that is lost has no recorded stack, and is left out: see 'reel "
			"leaks'",
			format_size(unrecorded.bytes).text));
	if (!cost_rows[profile->cost].is_memory)
		TRY(profile_warn_of_samples(analysis, profile));
	return analysis->query.is_to_be_merged ? NULL : profile_warn_of_sums(profile);
}
