#include "analyzer/views/text/counter_report.h"

#include <inttypes.h>

#include "analyzer/emit/text.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/figures.h"

enum { NAME_WIDTH = 18 };

static void write_json_figures(const struct counter_subject *subject, struct json *json)
{
	json_begin_object(json, "counters");
	VECTOR_FOR_EACH(figures, &subject->counters) {
		json_begin_object(json, figures->name);
		json_unsigned(json, "total", figures->total);
		if (subject->function) {
			json_double(json, "mean", figures->mean);
			json_unsigned(json, "p50", figures->p50);
			json_unsigned(json, "p99", figures->p99);
			json_unsigned(json, "max", figures->max);
			json_unsigned(json, "calls", figures->calls);
		} else {
			json_double(json, "per_second", figures->per_second);
		}
		json_double(json, "running_share", figures->running_share);
		json_end_object(json);
	}
	json_end_object(json);
	json_begin_object(json, "ratios");
	VECTOR_FOR_EACH(ratio, &subject->ratios)
		json_double(json, ratio->key, ratio->value);
	json_end_object(json);
}

static void write_json_slowest(const struct counter_model *model,
			       const struct counted_function *function, struct json *json)
{
	const struct catalog *catalog = model->playback->catalog;
	json_begin_array(json, "slowest");
	VECTOR_FOR_EACH(call, &function->slowest) {
		const struct thread *thread = catalog_thread(catalog, call->thread);
		json_begin_object(json, NULL);
		json_unsigned(json, "time_ns", call->start_time);
		json_unsigned(json, "duration_ns", call->duration);
		json_unsigned(json, "pid", catalog_image(catalog, thread->image)->pid);
		json_unsigned(json, "tid", thread->tid);
		json_begin_object(json, "counters");
		for (unsigned counter = 0; counter < model->names->count; counter++) {
			if (!isnan(call->values[counter]))
				json_double(json, model->names->names[counter],
					    round(call->values[counter]));
		}
		json_end_object(json);
		json_end_object(json);
	}
	json_end_array(json);
}

void counter_report_write_json(const struct counter_summary *summary, uint64_t top, FILE *file)
{
	const struct counter_model *model = summary->model;
	struct json json = json_begin_document(file);
	json_begin_array(&json, "functions");
	for (size_t index = 0; index < MIN(summary->functions.count, top ?: SIZE_MAX); index++) {
		const struct counter_subject *subject = &summary->functions.items[index];
		json_begin_object(&json, NULL);
		json_string(&json, "name", subject->function->name);
		json_unsigned(&json, "calls", subject->function->calls);
		json_unsigned(&json, "unmatched", subject->function->unmatched);
		write_json_figures(subject, &json);
		write_json_slowest(model, subject->function, &json);
		json_end_object(&json);
	}
	json_end_array(&json);

	if (summary->target.counters.count) {
		json_begin_object(&json, "target");
		json_unsigned(&json, "from_ns", model->target.from_time);
		json_unsigned(&json, "to_ns", model->target.to_time);
		write_json_figures(&summary->target, &json);
		json_end_object(&json);
	} else {
		json_null(&json, "target");
	}
	json_begin_array(&json, "unavailable");
	VECTOR_FOR_EACH(name, &summary->unavailable)
		json_string(&json, NULL, catalog_string(model->playback->catalog, *name));
	json_end_array(&json);
	json_bool(&json, "estimated", summary->scaled);
	json_bool(&json, "uncertain", summary->coverage.uncertain);
	coverage_write_json(&summary->coverage, &json);
	warnings_write_json(&summary->warnings, &json);
	json_end_object(&json);
}

static void write_figures(const struct counter_summary *summary,
			  const struct counter_subject *subject, FILE *file)
{
	size_t width = NAME_WIDTH;
	VECTOR_FOR_EACH(figures, &subject->counters)
		width = MAX(width, text_width(figures->name));
	fprintf(file, "  %*s %16s", (int)width, "", "total");
	if (subject->function)
		fprintf(file, " %13s %13s %13s %13s", "mean", "p50", "p99", "max");
	else
		fprintf(file, " %13s", "a second");
	fputs(summary->scaled ? "  running\n" : "\n", file);

	VECTOR_FOR_EACH(figures, &subject->counters) {
		double of_calls[] = { figures->mean, (double)figures->p50, (double)figures->p99,
				      (double)figures->max };
		double rate = figures->per_second;
		fputs("  ", file);
		text_put_padded(file, figures->name, width);
		fprintf(file, " %16s",
			format_counter(figures->is_time, (double)figures->total).text);
		for (size_t index = 0; subject->function && index < ARRAY_LENGTH(of_calls); index++)
			fprintf(file, " %13s",
				format_counter(figures->is_time, of_calls[index]).text);
		if (!subject->function)
			fprintf(file, " %13s",
				isnan(rate) ? "-" : format_counter(figures->is_time, rate).text);
		if (summary->scaled)
			fprintf(file, " %7.1f%%", floor(1000 * figures->running_share) / 10);
		putc('\n', file);
	}
	VECTOR_FOR_EACH(ratio, &subject->ratios)
		text_line(file, "  %s: %s", ratio->title, format_counter(false, ratio->value).text);
}

static void write_slowest(const struct counter_model *model,
			  const struct counted_function *function, FILE *file)
{
	fputs("  slowest calls:\n", file);
	VECTOR_FOR_EACH(call, &function->slowest) {
		fprintf(file, "  %10s at %.6f s, tid %" PRIu32,
			format_duration(call->duration).text, (double)call->start_time / SECOND,
			catalog_thread(model->playback->catalog, call->thread)->tid);
		for (unsigned counter = 0; counter < model->names->count; counter++) {
			const char *name = model->names->names[counter];
			if (counter != model->names->wall_time && !isnan(call->values[counter]))
				text_print(file, ", %s %s", name,
					   format_counter(counter_is_time(name),
							  round(call->values[counter]))
						   .text);
		}
		putc('\n', file);
	}
}

static void write_function(const struct counter_summary *summary,
			   const struct counter_subject *subject, const struct output *output)
{
	const struct counted_function *function = subject->function;
	putc('\n', output->file);
	output_print(output, STYLE_BOLD, "%s", function->name);
	fprintf(output->file, ": %s", format_counted(function->calls, "call").text);
	if (function->unmatched)
		fprintf(output->file, ", and %s unmatched (seen at only one end)",
			format_count(function->unmatched).text);
	putc('\n', output->file);
	if (!function->calls)
		return;
	write_figures(summary, subject, output->file);
	write_slowest(summary->model, function, output->file);
}

void counter_report_write_text(const struct counter_summary *summary, uint64_t top,
			       const struct output *output)
{
	const struct counter_model *model = summary->model;
	if (model->functions.count)
		output_print(output, STYLE_BOLD, "%s of %s",
			     format_counted(summary->calls, "call").text,
			     format_counted(model->functions.count, "function").text);
	else
		output_print(output, STYLE_BOLD,
			     summary->target.counters.count ? "Counters of the whole target"
							    : "No counter was read");
	headline_finish(&summary->coverage, &summary->warnings, output);

	for (size_t index = 0; index < MIN(summary->functions.count, top ?: SIZE_MAX); index++)
		write_function(summary, &summary->functions.items[index], output);
	if (!summary->target.counters.count)
		return;
	fprintf(output->file, "\nthe whole target, from %s to %s\n",
		format_duration(model->target.from_time).text,
		format_duration(model->target.to_time).text);
	write_figures(summary, &summary->target, output->file);
}
