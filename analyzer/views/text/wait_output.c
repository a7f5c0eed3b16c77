#include "analyzer/views/text/wait_output.h"

#include <inttypes.h>

#include "analyzer/emit/text.h"
#include "analyzer/symbols/abbreviate.h"

/* Nothing is written of a small part, and no share for one that is nearly all. */
static void write_part(const struct function_cost *cost, const char *lead, struct named_time part,
		       const struct output *output)
{
	enum { SMALL_PERCENT = 5 };

	double percent = 100 * (double)part.time / (double)MAX(cost->self, 1);
	if (percent < SMALL_PERCENT)
		return;
	output_print(output, STYLE_FAINT, ", %s%s", lead, ABBREVIATED(part.name));
	if (percent <= 100 - SMALL_PERCENT)
		output_print(output, STYLE_FAINT, " (%.0f%%)", percent);
}

void function_waits_write_text(const struct function_cost *cost, const struct output *output)
{
	enum { NAMES_SHOWN = 3 };

	for (size_t index = 0; index < NAMES_SHOWN; index++)
		write_part(cost, "in ", cost->waits_in[index], output);
	write_part(cost, "", (struct named_time){ "stopped", cost->waits.stopped }, output);
	if (!cost->waits.count || cost->waits.is_uncounted)
		return;
	uint64_t count = round_unsigned(cost->waits.count);
	if (cost->waits.unbroken == cost->self)
		output_print(output, STYLE_FAINT, ": %s never ran",
			     format_counted(count, "thread").text);
	else
		output_print(output, STYLE_FAINT, ": %s%s of %s%s",
			     cost->self_variance > 0 ? "about " : "",
			     format_counted(count, "wait").text, count > 1 ? "up to " : "",
			     format_duration(cost->waits.longest).text);
}

void function_waits_write_json(const struct function_cost *cost, struct json *json)
{
	json_string_or_null(json, "waits_in", cost->waits_in[0].name);
	json_unsigned_if_known(json, "waits", !cost->waits.is_uncounted,
			       round_unsigned(cost->waits.count));
	json_unsigned(json, "longest_wait_ns", cost->waits.longest);
	json_unsigned(json, "unbroken_ns", cost->waits.unbroken);
	json_unsigned(json, "stopped_ns", cost->waits.stopped);
}

struct error *waiter_callers_write_text(const struct profile *profile,
					const struct function_cost *cost, FILE *file)
{
	enum { DOMINANT_PART = 3, SMALL_PART = 100, CALLERS_SHOWN = 8 };

	if (!cost->waits.count || cost->self < profile->value / DOMINANT_PART)
		return NULL;
	named_times callers CLEANUP(vector_deinit) = { 0 };
	TRY(waiter_callers_gather(profile, cost, &callers));
	while (callers.count && callers.items[callers.count - 1].time < cost->self / SMALL_PART)
		callers.count--;
	for (size_t index = 0; index < MIN(callers.count, CALLERS_SHOWN); index++)
		text_line(file, "%46s%s from %s", "",
			  format_duration(callers.items[index].time).text,
			  ABBREVIATED(callers.items[index].name));
	if (callers.count > CALLERS_SHOWN)
		fprintf(file, "%46s... and %s more: --wrapper passes over a function\n", "",
			format_count(callers.count - CALLERS_SHOWN).text);
	return NULL;
}

static enum activity first_activity(const struct profile *profile)
{
	return profile->cost == COST_WALL ? ON_CPU : BLOCKED;
}

void thread_times_write_text(const struct profile *profile, size_t shown,
			     const struct output *output)
{
	static const char *const titles[ACTIVITY_COUNT] = { "on a CPU", "blocked", "run queue" };

	FILE *file = output->file;
	if (!shown)
		return;
	putc('\n', file);
	for (enum activity activity = first_activity(profile); activity < ACTIVITY_COUNT;
	     activity++)
		fprintf(file, "%14s", titles[activity]);
	fprintf(file, "%10s  thread\n", "tid");
	for (size_t index = 0; index < shown; index++) {
		const struct thread_time *thread = &profile->threads.items[index];
		for (enum activity activity = first_activity(profile); activity < ACTIVITY_COUNT;
		     activity++)
			fprintf(file, "%14s", format_duration(thread->times[activity]).text);
		text_print(file, "%10" PRIu32 "  %s", thread->tid,
			   symbols_string(profile->symbols, thread->title ?: thread->name));
		if (thread->never_ran)
			output_print(output, STYLE_FAINT, "   never ran");
		putc('\n', file);
	}
	if (shown < profile->threads.count)
		fprintf(file, "\n... and %s more: see them with --top %zu\n",
			format_count(profile->threads.count - shown).text, profile->threads.count);
}

static void write_json_times(const struct profile *profile, const uint64_t times[ACTIVITY_COUNT],
			     struct json *json)
{
	json_unsigned_if_known(json, "cpu_ns", profile->cost == COST_WALL, times[ON_CPU]);
	json_unsigned(json, "blocked_ns", times[BLOCKED]);
	json_unsigned(json, "run_queue_ns", times[IN_RUN_QUEUE]);
}

void thread_times_write_json(const struct profile *profile, size_t shown, struct json *json)
{
	write_json_times(profile, profile->times, json);
	json_begin_array(json, "threads");
	for (size_t index = 0; index < shown; index++) {
		const struct thread_time *thread = &profile->threads.items[index];
		json_begin_object(json, NULL);
		json_unsigned(json, "pid", thread->pid);
		json_unsigned(json, "tid", thread->tid);
		json_string_or_null(json, "name", symbols_string(profile->symbols, thread->name));
		json_string_or_null(json, "title", symbols_string(profile->symbols, thread->title));
		write_json_times(profile, thread->times, json);
		json_bool(json, "never_ran", thread->never_ran);
		json_end_object(json);
	}
	json_end_array(json);
}
