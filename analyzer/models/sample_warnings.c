/* What a reader must be told of a profile of CPU samples or waits. */
#include <inttypes.h>

#include "analyzer/models/profile_builder.h"
#include "analyzer/symbols/library_names.h"

/* One busy thread would fill the window. */
static struct error *suggest_off_cpu(const struct analysis *analysis, struct profile *profile)
{
	enum { BUSY_PART = 2 };

	const struct playback *playback = profile->playback;
	uint64_t length = playback_end(playback) - playback_start(playback);
	uint64_t busy = profile->value + profile->filtered_value;
	/* Selected processes that have ended may have lived for only a moment of the window. */
	bool fills_window = profile->is_running || !selection_is_of_some(&playback->selection);
	if (profile->unit != UNIT_NANOSECONDS || busy >= length / BUSY_PART || !fills_window ||
	    profile->coverage.uncertain || playback->selection.tids.count)
		return NULL;
	return warnings_add(&profile->warnings, WARNING_REMARK,
			    "the target was on a CPU for %.0f%% of the time: %s where it waits",
			    100 * (double)busy / (double)length,
			    analysis_offers(analysis, COST_OFF_CPU)
				    ? "--of off-cpu shows"
				    : "record with --off-cpu to see");
}

/* How many threads --ignore would leave out, or 0 if it would take time from one that ran. */
static uint64_t count_only_idle(const struct profile *profile, const char *pattern)
{
	double threads = 0;
	VECTOR_FOR_EACH(entry, &profile->entries) {
		if (!sample_matches(pattern, profile->symbols, entry->call, entry->label))
			continue;
		if (entry_waits(profile, entry)->unbroken != entry->value)
			return 0;
		threads += entry_waits(profile, entry)->count;
	}
	return round_unsigned(threads);
}

/* Workers often share a frame with the idle threads, so a pattern is tried before it is advised. */
static void advise_on_idle_threads(const struct profile *profile, size_t idle, struct buffer *text)
{
	enum { MOST_LISTED = 12 };

	const struct profile_entry *largest = NULL;
	VECTOR_FOR_EACH(entry, &profile->entries) {
		if (entry->waiter > CALL_CUT &&
		    entry_waits(profile, entry)->unbroken >
			    (largest ? entry_waits(profile, largest)->unbroken : 0))
			largest = entry;
	}
	const struct symbols *symbols = profile->symbols;
	const char *name = largest ? function_of_call(symbols, largest->waiter)->name : NULL;
	uint64_t matched = name && !strchr(name, '\'') ? count_only_idle(profile, name) : 0;
	if (matched) {
		buffer_printf(text, ": --ignore '%s' leaves out %s and nothing else", name,
			      format_counted(matched, "such thread").text);
	} else if (profile->threads.count - idle <= MOST_LISTED) {
		const char *separator = ": --tid ";
		VECTOR_FOR_EACH(thread, &profile->threads) {
			if (thread->never_ran)
				continue;
			buffer_printf(text, "%s%" PRIu32, separator, thread->tid);
			separator = ",";
		}
		buffer_printf(text, " keeps the others");
	}
}

/* Nothing tells a pool's idle thread from a deadlocked one, so the reader has to decide. */
static struct error *warn_of_idle_threads(struct profile *profile)
{
	uint64_t time = 0;
	VECTOR_FOR_EACH(entry, &profile->entries)
		time += entry_waits(profile, entry)->unbroken;
	size_t idle = 0;
	VECTOR_FOR_EACH(thread, &profile->threads)
		idle += thread->never_ran;
	if (!idle || idle == profile->threads.count)
		return NULL;
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	buffer_printf(&text, "%s never ran (%s in all), and may be idle or stuck",
		      format_counted(idle, "thread").text, format_duration(time).text);
	advise_on_idle_threads(profile, idle, &text);
	TRY(buffer_check(&text));
	return warnings_add(&profile->warnings, WARNING_REMARK, "%s", (const char *)text.bytes);
}

/* The scheduler does not read its clock again between a wake-up and the switch that it causes. */
static struct error *warn_of_wake_ups(const struct analysis *analysis, struct profile *profile)
{
	enum { NOTABLE_PART = 10, NOTABLE_MILLISECONDS = 10 };

	uint64_t brief = analysis->stacks[profile->cost].brief_queue_time;
	if (profile->unit != UNIT_NANOSECONDS || profile->filtered_value ||
	    brief < NOTABLE_MILLISECONDS * MILLISECOND ||
	    brief < (profile->times[ON_CPU] + profile->times[IN_RUN_QUEUE]) / NOTABLE_PART)
		return NULL;
	return warnings_add(&profile->warnings, WARNING_REMARK,
			    "%s in the run queue is in waits of under %s; ps and schedstat count "
			    "such a wait as CPU time if a wake-up led straight to the switch",
			    format_duration(brief).text,
			    format_duration(BRIEF_QUEUE_NANOSECONDS).text);
}

static struct error *warn_of_coarse_times(struct profile *profile)
{
	VECTOR_FOR_EACH(entry, &profile->entries) {
		if (entry_waits(profile, entry)->is_uncounted)
			return warnings_add(
				&profile->warnings, WARNING_REMARK,
				"times are stored to %s, so shorter waits cannot be counted: "
				"record "
				"with a finer --time-resolution",
				format_duration(profile->playback->header->time_resolution).text);
	}
	return NULL;
}

static struct error *warn_of_agent(struct profile *profile)
{
	enum { NOTABLE_PART = 20 };

	const struct symbols *symbols = profile->symbols;
	uint64_t value = 0;
	VECTOR_FOR_EACH(entry, &profile->entries) {
		const struct call *node = symbols_call(symbols, entry->call);
		if (node->depth && is_agent_module(call_function(symbols, node)->module_name))
			value += entry->value;
	}
	if (value <= profile->value / NOTABLE_PART)
		return NULL;
	return warnings_add(&profile->warnings, WARNING_REMARK,
			    "%.0f%% of the total is Reel's own work of recording the heap: for the "
			    "program's true profile, record with --sample or without the heap",
			    100 * (double)value / (double)profile->value);
}

struct error *profile_warn_of_sampled_time(struct profile *profile)
{
	static const char *const sampled[COST_COUNT] = { [COST_CPU] = "figures are",
							 [COST_OFF_CPU] = "short waits are",
							 [COST_WALL] =
								 "CPU time and short waits are" };
	if (profile->variance > 0)
		TRY(warnings_add(
			&profile->warnings, WARNING_REMARK,
			"%s estimated from samples, and the total is within %s with 95%% "
			"confidence",
			sampled[profile->cost],
			profile_format(profile, profile_margin(profile, profile->variance, 0))
				.text));
	if (profile->filtered_value)
		TRY(warnings_add(&profile->warnings, WARNING_REMARK,
				 "%s more is left out by --focus or --ignore",
				 profile_format(profile, profile->filtered_value).text));
	return NULL;
}

struct error *profile_warn_of_samples(const struct analysis *analysis, struct profile *profile)
{
	if (!analysis->query.is_to_be_merged)
		TRY(profile_warn_of_sampled_time(profile));
	TRY(warn_of_agent(profile));
	TRY(warn_of_wake_ups(analysis, profile));
	TRY(warn_of_coarse_times(profile));
	if (profile->cost == COST_CPU && analysis->query.wrappers.count)
		TRY(warnings_add(
			&profile->warnings, WARNING_REMARK,
			"--wrapper has no effect on CPU samples, only on waits and leaks"));
	return profile->cost == COST_CPU ? suggest_off_cpu(analysis, profile)
					 : warn_of_idle_threads(profile);
}
