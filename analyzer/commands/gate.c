#include "analyzer/commands/gate.h"

#include "analyzer/emit/text.h"
#include "analyzer/views/text/finding_words.h"

static const char *flaw_of_totals(const struct profile *profile, bool uses_scans)
{
	if (!trace_is_whole(profile->playback->status))
		return profile_is_merged(profile)
			       ? "a recording is cut short, damaged or unreadable"
			       : "it is cut short or damaged";
	if (profile->shares.saw_nothing && profile->space == SPACE_HEAP)
		return "no allocation was seen in a recording";
	/* A walk of the heap finds the blocks whether or not they were seen being allocated. */
	if (!profile->saw_nothing || profile->space != SPACE_HEAP ||
	    (uses_scans && profile->scans.flags & SCAN_WALKED && profile->scans.found_blocks))
		return NULL;
	return playback_is_census(profile->playback)
		       ? scan_coverage_flaw(&profile->scans) ?: "a census records no allocations"
		       : "no allocation was seen";
}

static const char *flaw_of_events(const struct profile *profile)
{
	if (profile->coverage.uncertain)
		return "events were lost or went unseen";
	return profile->coverage.notes ? "the recorder warned that it did not see everything"
				       : NULL;
}

static const char *flaw_of_trends(const struct profile *profile)
{
	if (profile->misses_much)
		return "it misses much of the memory that the RSS gained";
	return findings_are_too_short(profile)
		       ? "most of the memory has no trend, as its process or the window is too "
			 "short; choose with --command"
		       : NULL;
}

/* Says so and returns true if there is a flaw, because of which a pass would prove nothing. */
static bool cannot_answer(const struct profile *profile, const char *flaw)
{
	if (flaw)
		text_line(stderr, "reel: %s cannot pass the gate: %s", profile->playback->name,
			  flaw);
	return flaw;
}

static bool is_over_limit(const struct options *options, const struct leak_report *report,
			  struct profile *const profiles[SIDES])
{
	uint64_t bytes = profile_leaked(report->profile).bytes;
	if (report->baseline && playback_is_census(report->profile->playback))
		bytes = excess(bytes, profile_leaked(profiles[BEFORE]).bytes);
	else if (report->baseline)
		bytes = finding_changes_new_bytes(report->baseline, profiles);
	if (!option_given(options, OPTION_FAIL_OVER) || bytes <= options->fail_over)
		return false;
	text_line(stderr, "reel: %s bytes leaked%s, and --fail-over allows %s",
		  format_count(bytes).text, report->baseline ? " beyond the baseline" : "",
		  format_count(options->fail_over).text);
	return true;
}

/* Each of these takes the index of a separate finding. */
typedef bool finding_test(const struct leak_report *report, size_t index);

static bool is_new(const struct leak_report *report, size_t index)
{
	return !report->baseline ||
	       !finding_change_excuses(finding_change_of(report->baseline, index),
				       &report->profile->separate_findings.items[index]);
}

static bool is_new_growth(const struct leak_report *report, size_t index)
{
	return finding_is_growing(&report->profile->separate_findings.items[index]) &&
	       is_new(report, index);
}

static bool is_new_loss(const struct leak_report *report, size_t index)
{
	return report->profile->separate_findings.items[index].classes.has_sure_loss &&
	       !(report->baseline &&
		 finding_change_of(report->baseline, index)->may_be_lost[BEFORE]);
}

static bool has_new_idle_rise(const struct leak_report *report, size_t index)
{
	const struct verdict *verdict = &report->profile->separate_findings.items[index].verdict;
	return verdict->reason == REASON_MOSTLY_IDLE && verdict_is_suspect(verdict) &&
	       is_new(report, index);
}

/* Counts the findings that have such a part, and gives the first of those parts. */
static uint64_t count_findings(const struct leak_report *report, finding_test *test,
			       const struct finding **first)
{
	uint64_t count = 0;
	VECTOR_FOR_EACH(finding, &report->profile->findings) {
		VECTOR_FOR_EACH(index, &finding->parts) {
			if (!test(report, *index))
				continue;
			if (!count++)
				*first = &report->profile->separate_findings.items[*index];
			break;
		}
	}
	return count;
}

static bool fails_on(const struct leak_report *report, finding_test *test, const char *verb,
		     const char *kind)
{
	const struct finding *first = NULL;
	uint64_t count = count_findings(report, test, &first);
	if (first)
		text_line(stderr, "reel: memory %s in %s%s, %sin %s, and --fail-on %s allows none",
			  verb, format_counted(count, "place").text,
			  report->baseline ? " beyond the baseline" : "", count > 1 ? "most " : "",
			  frame_words_of(report->profile->symbols, first->call).name.text, kind);
	return first;
}

static bool fails_on_unrecorded(const struct leak_report *report)
{
	const struct scan_coverage *scans = &report->profile->scans;
	if (!scans->has_sure_unrecorded_loss ||
	    (report->baseline && report->baseline->excuses_unrecorded))
		return false;
	text_line(stderr, "reel: %s that has no site is lost%s, and --fail-on lost allows none",
		  format_size(sum_of_lost(scans->unrecorded).bytes).text,
		  report->baseline ? ", unlike in the baseline" : "");
	return true;
}

static bool has_idled(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	const struct finding *first = NULL;
	if (count_findings(report, has_new_idle_rise, &first))
		text_line(stderr, "reel: %s cannot pass the gate: in %s, %s",
			  profile->playback->name,
			  frame_words_of(profile->symbols, first->call).name.text,
			  verdict_reason(&first->verdict).text);
	return first;
}

enum exit_status gate_judge_leaks(const struct options *options, const struct leak_report *report,
				  struct profile *const profiles[SIDES])
{
	const struct profile *profile = report->profile;
	bool on_growing = options->fail_on & 1U << FAIL_ON_GROWING;
	bool on_lost = options->fail_on & 1U << FAIL_ON_LOST;
	bool on_size = option_given(options, OPTION_FAIL_OVER);
	bool has_failed = is_over_limit(options, report, profiles);
	has_failed |= on_growing && fails_on(report, is_new_growth, "grows", "growing");
	has_failed |= on_lost && (fails_on(report, is_new_loss, "is lost", "lost") ||
				  fails_on_unrecorded(report));
	if (has_failed)
		return STATUS_OVER_LIMIT;
	if (!options->fail_on && !on_size)
		return STATUS_OK;

	bool uses_scans = !on_growing && (!on_size || playback_is_census(profile->playback));
	const char *flaw = flaw_of_totals(profile, uses_scans);
	if (!flaw && options->fail_on)
		flaw = flaw_of_events(profile);
	if (!flaw && on_growing)
		flaw = flaw_of_trends(profile);
	if (!flaw && (on_lost || uses_scans))
		flaw = scan_coverage_flaw(&profile->scans);
	bool lacks_answer =
		cannot_answer(profile, flaw) ||
		(report->baseline &&
		 cannot_answer(profiles[BEFORE], flaw_of_totals(profiles[BEFORE], uses_scans))) ||
		(on_growing && has_idled(report));
	return lacks_answer ? STATUS_NO_ANSWER : STATUS_OK;
}

enum exit_status gate_judge_change(const struct options *options,
				   const struct comparison *comparison)
{
	if (!option_given(options, OPTION_FAIL_OVER))
		return STATUS_OK;
	struct change total = comparison->total;
	uint64_t more =
		round_unsigned((double)total.values[AFTER] - (double)change_expected(&total));
	if (more > options->fail_over && !change_is_noise(comparison, &total)) {
		text_line(stderr, "reel: the total rose by %s bytes%s, and --fail-over allows %s",
			  format_count(more).text,
			  comparison->scale != 1 ? " for equal lengths" : "",
			  format_count(options->fail_over).text);
		return STATUS_OVER_LIMIT;
	}
	for (int side = BEFORE; side < SIDES; side++) {
		const struct profile *profile = comparison->profiles[side];
		const char *flaw = flaw_of_totals(profile, false);
		if (!flaw && profile->cost == COST_LOST)
			flaw = scan_coverage_flaw(&profile->scans);
		if (cannot_answer(profile, flaw))
			return STATUS_NO_ANSWER;
	}
	return STATUS_OK;
}
