#include "analyzer/commands/gate.h"

#include "analyzer/emit/text.h"
#include "analyzer/views/text/finding_words.h"

/* Says so and returns true if a pass would prove nothing. A gate on trends asks for more. */
static bool cannot_answer(const struct profile *profile, bool needs_all)
{
	const struct playback *playback = profile->playback;
	const char *cause = NULL;
	if (!trace_is_whole(playback->status))
		cause = "it is cut short or damaged";
	else if (profile->saw_nothing && profile->space == SPACE_HEAP)
		cause = "no allocation was seen";
	else if (needs_all && profile->coverage.uncertain)
		cause = "events were lost or went unseen";
	else if (needs_all && profile->coverage.notes)
		cause = "the recorder warned that it did not see everything";
	else if (needs_all && profile->misses_much)
		cause = "it misses much of the memory that the RSS gained";
	else if (needs_all && findings_are_too_short(profile))
		cause = "most of the memory has no trend, as its process or the window is too "
			"short; choose with --command";
	if (cause)
		text_line(stderr, "reel: %s cannot pass the gate: %s", playback->name, cause);
	return cause;
}

/* What a function holds beyond the baseline counts only if sampling cannot explain it. */
static uint64_t count_new_bytes(const struct finding_changes *changes,
				struct profile *const profiles[SIDES])
{
	double scale = scale_of_before(profiles);
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(change, &changes->rows) {
		uint64_t more = round_unsigned((double)change->bytes[AFTER] -
					       (double)change->bytes[BEFORE] -
					       finding_change_of_length(change, scale));
		if (!change->is_present[BEFORE] ||
		    more > change_margin(profiles, change->variance, scale, 1))
			bytes += more;
	}
	return bytes;
}

static bool is_over_limit(const struct options *options, const struct leak_report *report,
			  struct profile *const profiles[SIDES])
{
	uint64_t bytes = report->baseline ? count_new_bytes(report->baseline, profiles)
					  : report->profile->value;
	if (!option_given(options, OPTION_FAIL_OVER) || bytes <= options->fail_over)
		return false;
	text_line(stderr, "reel: %s bytes leaked%s, and --fail-over allows %s",
		  format_count(bytes).text, report->baseline ? " beyond the baseline" : "",
		  format_count(options->fail_over).text);
	return true;
}

static bool has_new_growth(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	const struct finding *first = NULL;
	uint64_t count = 0;
	for (size_t index = 0; index < profile->findings.count; index++) {
		const struct finding *finding = &profile->findings.items[index];
		if (!finding_is_growing(finding) ||
		    (report->baseline && leak_report_is_known(report, index)))
			continue;
		first = first ?: finding;
		count++;
	}
	if (first)
		text_line(stderr,
			  "reel: memory grows in %s%s, %sin %s, and --fail-on growing allows none",
			  format_counted(count, "place").text,
			  report->baseline ? " beyond the baseline" : "", count > 1 ? "most " : "",
			  frame_words_of(profile->symbols, first->call).name.text);
	return first;
}

static bool has_idled(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	for (size_t index = 0; index < profile->findings.count; index++) {
		const struct finding *finding = &profile->findings.items[index];
		if (finding->verdict.reason != REASON_MOSTLY_IDLE ||
		    !verdict_is_suspect(&finding->verdict) ||
		    (report->baseline && leak_report_is_known(report, index)))
			continue;
		text_line(stderr, "reel: %s cannot pass the gate: in %s, %s",
			  profile->playback->name,
			  frame_words_of(profile->symbols, finding->call).name.text,
			  verdict_reason(&finding->verdict).text);
		return true;
	}
	return false;
}

enum exit_status gate_judge_leaks(const struct options *options, const struct leak_report *report,
				  struct profile *const profiles[SIDES])
{
	bool has_failed = is_over_limit(options, report, profiles);
	has_failed |= options->fail_on & 1U << FAIL_ON_GROWING && has_new_growth(report);
	if (has_failed)
		return STATUS_OVER_LIMIT;
	if ((options->fail_on || option_given(options, OPTION_FAIL_OVER)) &&
	    (cannot_answer(report->profile, options->fail_on) ||
	     (report->baseline && cannot_answer(profiles[BEFORE], false))))
		return STATUS_NO_ANSWER;
	if (options->fail_on & 1U << FAIL_ON_GROWING && has_idled(report))
		return STATUS_NO_ANSWER;
	if (!(options->fail_on & 1U << FAIL_ON_LOST))
		return STATUS_OK;
	text_line(stderr,
		  "reel: %s cannot pass the gate: it has no scan that tells lost blocks from held "
		  "ones",
		  report->profile->playback->name);
	return STATUS_NO_ANSWER;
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
	bool lacks_answer = cannot_answer(comparison->profiles[BEFORE], false);
	return lacks_answer || cannot_answer(comparison->profiles[AFTER], false) ? STATUS_NO_ANSWER
										 : STATUS_OK;
}
