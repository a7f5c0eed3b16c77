#include "analyzer/views/text/event_output.h"

#include <inttypes.h>

#include "analyzer/emit/text.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/views/text/lifetimes.h"

const char *const counter_phase_names[COUNTER_PHASE_COUNT] = {
	[COUNTERS_ENTRY] = "entry", [COUNTERS_EXIT] = "exit", [COUNTERS_TIMER] = "timer"
};

static void write_text_details(const struct catalog *catalog, const struct counter_names *counters,
			       const struct event *event, FILE *file)
{
	const struct image *image =
		catalog_image(catalog, catalog_thread(catalog, event->thread)->image);
	const char *label = catalog_string(catalog, event->label);
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		fprintf(file, "cpu %" PRIu32 ", period %" PRIu64, event->sample.cpu,
			event->sample.period);
		break;
	case EVENT_WAIT:
		fprintf(file, "%s for %s%s%s", wait_state_name(event->wait_state),
			format_duration(event->wait.length).text,
			event->wait_marks & WAIT_BEGAN_EARLIER ? ", began earlier" : "",
			event->wait_marks & WAIT_GOES_ON ? ", goes on" : "");
		if (event->wait.weight)
			fprintf(file, ", stands for %s", format_duration(event->wait.weight).text);
		break;
	case EVENT_COUNTERS:
		text_print(file, "%s%s%s", counter_phase_names[event->counters.phase],
			   *label ? " " : "", label);
		for (unsigned index = 0; index < counters->count; index++) {
			if (event->counters.present >> index & 1)
				text_print(file, ", %s %" PRIu64, counters->names[index],
					   event->counters.readings[index].value);
		}
		break;
	case EVENT_RSS:
		fputs(format_size(event->rss.bytes).text, file);
		if (event->rss.anonymous)
			fprintf(file, ", %s anonymous", format_size(event->rss.anonymous).text);
		break;
	case EVENT_FORK:
		fprintf(file, "from pid %" PRIu32, image->parent_pid);
		break;
	case EVENT_EXEC:
		text_put(file, catalog_string(catalog, image->command ?: image->executable));
		break;
	case EVENT_EXIT:
		fputs(format_exit(event->exit.known, event->exit.status).text, file);
		break;
	case EVENT_LOSS:
	case EVENT_GAP:
		text_print(file, "%s since %s%s%s",
			   event->kind == EVENT_LOSS
				   ? format_counted(event->span.count, "event").text
				   : "an unknown number of events",
			   format_duration(event->span.from).text, *label ? ": " : "", label);
		break;
	default:
		fprintf(file, "0x%" PRIx64, event->block.address);
		if (event_has(event, HAS_SIZE))
			fprintf(file, ", %" PRIu64 " B", event->block.size);
		if (space_source(event_space(event)) == SOURCE_KMEM)
			text_print(file, ", %s", *label ? label : space_name(event_space(event)));
		if (event->heap_call)
			fprintf(file, ", by %s", heap_call_name(event->heap_call));
		if (event->block.replaces)
			fprintf(file, " of 0x%" PRIx64, event->block.replaces);
	}
}

void event_write_text(const struct playback *playback, const struct event *event, FILE *file)
{
	const struct catalog *catalog = playback->catalog;
	const struct thread *thread = catalog_thread(catalog, event->thread);
	bool whole_microseconds = playback->header->time_resolution % MICROSECOND == 0;
	fprintf(file, "%4" PRIu64 ".%0*" PRIu64, event->time / SECOND, whole_microseconds ? 6 : 9,
		event->time % SECOND / (whole_microseconds ? MICROSECOND : 1));
	if (event->thread)
		fprintf(file, " %7" PRIu32 "/%-7" PRIu32,
			catalog_image(catalog, thread->image)->pid, thread->tid);
	else
		fprintf(file, "%16s", "");
	fprintf(file, " %-16s ", event_name(event));
	write_text_details(catalog, &playback->counters, event, file);
	if (event_has(event, HAS_STACK))
		fprintf(file, ", stack %" PRIu32 "%s", event->stack,
			catalog_stack(catalog, event->stack)->cut ? " (cut)" : "");
	if (event->flags & EVENT_LATE)
		fputs(", late", file);
	if (event->flags & EVENT_UNCERTAIN)
		fputs(", uncertain", file);
}

static void write_json_counters(const struct counter_names *counters, const struct event *event,
				struct json *json)
{
	json_string(json, "phase", counter_phase_names[event->counters.phase]);
	json_unsigned(json, "call", event->counters.call);
	json_begin_object(json, "counters");
	for (unsigned index = 0; index < counters->count; index++) {
		if (!(event->counters.present >> index & 1))
			continue;
		const struct counter_reading *reading = &event->counters.readings[index];
		json_begin_object(json, counters->names[index]);
		json_unsigned(json, "value", reading->value);
		json_unsigned(json, "enabled_ns", reading->enabled);
		json_unsigned(json, "running_ns", reading->running);
		json_end_object(json);
	}
	json_end_object(json);
}

void sources_write_json(struct json *json, uint64_t sources)
{
	json_begin_array(json, "sources");
	for (int bit = 0; source_names[bit]; bit++) {
		if (sources >> bit & 1)
			json_string(json, NULL, source_names[bit]);
	}
	json_end_array(json);
}

static void write_json_loss(const struct event *event, const char *reason, struct json *json)
{
	json_unsigned(json, "from_ns", event->span.from);
	json_unsigned_if_known(json, "count", event->kind == EVENT_LOSS, event->span.count);
	json_string_or_null(json, "reason", reason);
	sources_write_json(json, event->sources);
}

static void write_json_details(const struct catalog *catalog, const struct counter_names *counters,
			       const struct event *event, struct json *json)
{
	const struct thread *thread = catalog_thread(catalog, event->thread);
	const struct image *image = catalog_image(catalog, thread->image);
	const char *label = catalog_string(catalog, event->label);
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		json_string_or_null(json, "command", catalog_string(catalog, thread->name));
		json_unsigned(json, "cpu", event->sample.cpu);
		json_unsigned(json, "period", event->sample.period);
		break;
	case EVENT_WAIT:
		json_string_or_null(json, "command", catalog_string(catalog, thread->name));
		json_string(json, "state", wait_state_name(event->wait_state));
		json_unsigned(json, "from_ns", event->wait.from);
		json_unsigned(json, "length_ns", event->wait.length);
		json_unsigned(json, "off_cpu_ns", wait_time(event));
		json_bool(json, "began_earlier", event->wait_marks & WAIT_BEGAN_EARLIER);
		json_bool(json, "goes_on", event->wait_marks & WAIT_GOES_ON);
		break;
	case EVENT_COUNTERS:
		json_string_or_null(json, "function", label);
		write_json_counters(counters, event, json);
		break;
	case EVENT_RSS:
		json_unsigned(json, "bytes", event->rss.bytes);
		json_unsigned_or_null(json, "anonymous_bytes", event->rss.anonymous);
		json_unsigned_or_null(json, "writable_bytes", event->rss.writable);
		break;
	case EVENT_FORK:
	case EVENT_EXEC:
		json_unsigned_or_null(json, "parent_pid", image->parent_pid);
		json_string_or_null(json, "command", catalog_string(catalog, image->command));
		break;
	case EVENT_EXIT:
		exit_write_json(json, event->exit.known, event->exit.status);
		break;
	case EVENT_LOSS:
	case EVENT_GAP:
		write_json_loss(event, label, json);
		break;
	default:
		json_address(json, "address", event->block.address);
		if (event_has(event, HAS_SIZE))
			json_unsigned(json, "size", event->block.size);
		if (space_source(event_space(event)) == SOURCE_KMEM)
			json_string(json, "space", space_name(event_space(event)));
		if (event->kind == EVENT_SLAB_ALLOC)
			json_string_or_null(json, "cache", label);
		if (event->kind == EVENT_ALLOC || event->heap_call)
			json_string_or_null(json, "heap_call", heap_call_name(event->heap_call));
		if (event->block.replaces)
			json_address(json, "replaces", event->block.replaces);
	}
}

void event_write_json(const struct playback *playback, const struct event *event, struct json *json)
{
	const struct catalog *catalog = playback->catalog;
	const struct thread *thread = catalog_thread(catalog, event->thread);
	json_unsigned(json, "time_ns", event->time);
	json_string(json, "event", event_name(event));
	json_unsigned_if_known(json, "pid", event->thread,
			       catalog_image(catalog, thread->image)->pid);
	json_unsigned_if_known(json, "tid", event->thread, thread->tid);
	write_json_details(catalog, &playback->counters, event, json);
	if (event_has(event, HAS_STACK))
		json_unsigned(json, "stack_id", event->stack);
	if (event->flags & EVENT_LATE)
		json_bool(json, "late", true);
	if (event->flags & EVENT_UNCERTAIN)
		json_bool(json, "uncertain", true);
}
