#include "analyzer/models/counter_summary.h"

#include <string.h>

#include "analyzer/models/amount.h"

static const struct {
	const char *title;
	const char *dividend;
	const char *divisor;
} named_ratios[] = {
	{ "instructions per cycle", "instructions", "cycles" },
	{ "instructions per cycle", "instructions", "cpu-cycles" },
	{ "misses per cache reference", "cache-misses", "cache-references" },
	{ "misses per branch", "branch-misses", "branches" },
	{ "misses per branch", "branch-misses", "branch-instructions" },
	{ "cpus busy", "task-clock", "wall-time" },
};

static const char *modifiers_of(const char *name)
{
	return strchrnul(name, ':');
}

/* Counters only compare if they count the same modes: cycles:u goes with instructions:u. */
static const struct counter_figures *find_counter(const struct counter_subject *subject,
						  const char *name, const char *modifiers)
{
	size_t length = strlen(name);
	VECTOR_FOR_EACH(figures, &subject->counters) {
		if (strncmp(figures->name, name, length) == 0 &&
		    strcmp(figures->name + length, modifiers) == 0)
			return figures;
	}
	return NULL;
}

static struct error *add_ratio(struct counter_subject *subject, const char *start, const char *end,
			       double dividend, const struct counter_figures *divisor)
{
	if (!divisor || !divisor->total)
		return NULL;
	struct counter_ratio ratio = { .value = dividend / (double)divisor->total };
	snprintf(ratio.title, sizeof(ratio.title), "%.90s%.32s", start, end);
	for (size_t index = 0; ratio.title[index]; index++)
		ratio.key[index] = strchr(" -", ratio.title[index]) ? '_' : ratio.title[index];
	VECTOR_FOR_EACH(other, &subject->ratios) {
		if (strcmp(other->key, ratio.key) == 0)
			return NULL;
	}
	return VECTOR_PUSH(&subject->ratios, ratio);
}

static struct error *add_ratios(struct counter_subject *subject)
{
	VECTOR_FOR_EACH(figures, &subject->counters) {
		const char *modifiers = modifiers_of(figures->name);
		double total = (double)figures->total;
		for (size_t index = 0; index < ARRAY_LENGTH(named_ratios); index++) {
			if (find_counter(subject, named_ratios[index].dividend, modifiers) ==
			    figures)
				TRY(add_ratio(subject, named_ratios[index].title, modifiers, total,
					      find_counter(subject, named_ratios[index].divisor,
							   modifiers)));
		}
		if (strstr(figures->name, "miss"))
			TRY(add_ratio(subject, figures->name, " per million instructions",
				      1e6 * total,
				      find_counter(subject, "instructions", modifiers)));
	}
	return NULL;
}

/* Adds the counter's figures to the subject if it ran, and says so if it did not. */
static struct error *add_counter(struct counter_summary *summary, struct counter_subject *subject,
				 unsigned counter, struct counter_reading total)
{
	const struct counted_function *function = subject->function;
	const char *name = summary->model->names->names[counter];
	double share = reading_share(total);
	if (share == 0)
		return warnings_add(&summary->warnings, WARNING_LOUD,
				    "%s never got its turn on the CPU in %s: record fewer counters",
				    name, function ? function->name : "the target");
	summary->scaled |= share < 1;
	struct counter_figures figures = {
		.name = name,
		.is_time = counter_is_time(name),
		.total = share < 1 ? round_unsigned(reading_scaled(total)) : total.value,
		.running_share = share,
	};
	if (function) {
		const struct distribution *per_call = &function->per_call[counter];
		figures.calls = per_call->count;
		figures.mean = per_call->sum / (double)MAX(per_call->count, 1);
		figures.max = per_call->max;
		TRY(distribution_percentile(per_call, 50, &figures.p50));
		TRY(distribution_percentile(per_call, 99, &figures.p99));
	} else {
		uint64_t span = summary->model->target.to_time - summary->model->target.from_time;
		figures.per_second = span ? (double)figures.total * SECOND / (double)span : NAN;
	}
	return VECTOR_PUSH(&subject->counters, figures);
}

static struct error *summarize_function(struct counter_summary *summary,
					struct counter_subject *subject)
{
	const struct counted_function *function = subject->function;
	const struct counter_names *names = summary->model->names;
	summary->calls += function->calls;
	for (unsigned counter = 0; counter < names->count; counter++) {
		uint64_t read = function->calls_read[counter];
		if (read)
			TRY(add_counter(summary, subject, counter, function->totals[counter]));
		if (read < function->calls)
			TRY(warnings_add(&summary->warnings, WARNING_REMARK,
					 "%s was read in %s of the %s calls of %s",
					 names->names[counter], format_count(read).text,
					 format_count(function->calls).text, function->name));
	}
	return add_ratios(subject);
}

static struct error *add_warnings(struct counter_summary *summary)
{
	const struct playback *playback = summary->model->playback;
	TRY(coverage_assess(playback, SOURCE_COUNTERS, false, &summary->coverage,
			    &summary->warnings));
	VECTOR_FOR_EACH(name, &summary->unavailable)
		TRY(warnings_add(&summary->warnings, WARNING_REMARK,
				 "%s was not available on the recorded machine",
				 catalog_string(playback->catalog, *name)));
	if (summary->scaled)
		TRY(warnings_add(
			&summary->warnings, WARNING_REMARK,
			"counters took turns, so those running under 100%% are scaled estimates"));
	if (summary->model->saw_timer && selection_is_of_some(&playback->selection))
		TRY(warnings_add(&summary->warnings, WARNING_REMARK,
				 "the whole target's counters cannot be split by process, and are "
				 "left out"));
	return NULL;
}

struct error *counter_summary_init(struct counter_summary *summary,
				   const struct counter_model *model)
{
	const struct playback *playback = model->playback;
	*summary = (struct counter_summary){ .model = model };
	TRY(header_list_split(playback->catalog, playback->header->unavailable_counters,
			      &summary->unavailable));
	VECTOR_FOR_EACH(function, &model->functions)
		TRY(VECTOR_PUSH(&summary->functions,
				(struct counter_subject){ .function = function }));
	VECTOR_FOR_EACH(subject, &summary->functions)
		TRY(summarize_function(summary, subject));

	for (unsigned counter = 0; counter < model->names->count; counter++) {
		if (model->target.present >> counter & 1)
			TRY(add_counter(summary, &summary->target, counter,
					model->target.totals[counter]));
	}
	TRY(add_ratios(&summary->target));
	return add_warnings(summary);
}

static void subject_deinit(struct counter_subject *subject)
{
	vector_deinit(&subject->counters);
	vector_deinit(&subject->ratios);
}

void counter_summary_deinit(struct counter_summary *summary)
{
	VECTOR_FOR_EACH(subject, &summary->functions)
		subject_deinit(subject);
	subject_deinit(&summary->target);
	vector_deinit(&summary->functions);
	vector_deinit(&summary->unavailable);
	warnings_deinit(&summary->warnings);
}
