/* Chrome's trace event JSON, which Perfetto and chrome://tracing open, written as a stream. */

#include "analyzer/models/counters.h"
#include "analyzer/models/timeline.h"
#include "analyzer/models/weighted_stacks.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/export/export.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/event_output.h"

/*
 * The slices of a track must nest, and a thread's counted calls and waits need not nest with its
 * samples. So each get a track of their own, with a tid beyond all that Linux gives out. The whole
 * target's tracks get such a pid.
 */
enum {
	CALLS_TID_OFFSET = 1 << 23,
	WAITS_TID_OFFSET = 3 << 22,
	TARGET_PID = 1 << 24,
	COUNTER_POINTS = 400,
};

/* How wide a sample is drawn if neither its period nor a rate gives it a length. */
#define WIDTH_WITHOUT_RATE (10 * MICROSECOND)

struct slice {
	uint32_t call;
	uint64_t start;
};

/* A function is one slice for as long as the thread's consecutive samples are within it. */
struct track {
	uint32_t pid;
	uint32_t tid;
	/* Not part of the track's identity: */
	uint32_t name; /* string */
	uint64_t end; /* of the latest sample */
	VECTOR(struct slice) open; /* from the outermost */
};

struct perfetto {
	const struct export_job *job;
	struct playback *playback;
	struct timeline *timeline;
	struct counter_model *counters;
	struct intern_table tracks;
	id_list path; /* a sample's calls, from the innermost */

	struct json json;
};

static void perfetto_deinit(struct perfetto *perfetto)
{
	for (uint32_t id = 0; id < perfetto->tracks.count; id++)
		vector_deinit(&((struct track *)intern_table_row(&perfetto->tracks, id))->open);
	intern_table_deinit(&perfetto->tracks);
	vector_deinit(&perfetto->path);
	counter_model_destroy(perfetto->counters);
	timeline_destroy(perfetto->timeline);
}

static void begin_event(struct json *json, const char *phase, const char *name, uint32_t pid,
			uint32_t tid, uint64_t time)
{
	json_begin_object(json, NULL);
	json_string(json, "ph", phase);
	json_string(json, "name", name);
	json_unsigned(json, "pid", pid);
	json_unsigned(json, "tid", tid);
	json_double(json, "ts", (double)time / MICROSECOND);
}

static void begin_slice(struct json *json, const struct track *track, const char *category,
			const char *name, uint64_t start, uint64_t end)
{
	begin_event(json, "X", name, track->pid, track->tid, start);
	json_double(json, "dur", (double)(end - start) / MICROSECOND);
	json_string(json, "cat", category);
}

static struct error *find_track(struct perfetto *perfetto, uint32_t thread_id, uint32_t tid_offset,
				struct track **track)
{
	const struct catalog *catalog = perfetto->playback->catalog;
	const struct thread *thread = catalog_thread(catalog, thread_id);
	struct track key = { .pid = catalog_image(catalog, thread->image)->pid,
			     .tid = thread->tid + tid_offset };
	uint32_t id;
	TRY(intern_table_add(&perfetto->tracks, &key, &id));
	*track = intern_table_row(&perfetto->tracks, id);
	(*track)->name = thread->name;
	return NULL;
}

/* Of slices with the same span, viewers take the first for the caller. */
static void close_slices(struct perfetto *perfetto, struct track *track, size_t kept)
{
	const struct symbols *symbols = &perfetto->playback->symbols;
	const char *category = track->tid >= WAITS_TID_OFFSET ? "off-cpu" : "cpu";
	for (size_t index = kept; index < track->open.count; index++) {
		const struct slice *slice = &track->open.items[index];
		const struct call *call = symbols_call(symbols, slice->call);
		const struct function *function = call->depth ? call_function(symbols, call) : NULL;
		const char *mark = call->cut ? CUT_STACK_NAME : EMPTY_STACK_NAME;
		begin_slice(&perfetto->json, track,
			    function && function->kernel ? "kernel" : category,
			    function ? function->name : mark, slice->start, track->end);
		json_end_object(&perfetto->json);
	}
	track->open.count = kept;
}

static bool same_function(const struct symbols *symbols, uint32_t left, uint32_t right)
{
	if (left <= CALL_CUT || right <= CALL_CUT)
		return left == right;
	return function_of_call(symbols, left) == function_of_call(symbols, right);
}

/* The slices that are open go on as far as the stack shares them. */
static struct error *add_stack(struct perfetto *perfetto, struct track *track, uint32_t stack,
			       uint64_t start, uint64_t end)
{
	const struct symbols *symbols = &perfetto->playback->symbols;
	uint32_t call = symbols_call_of(symbols, stack);
	for (; call > CALL_CUT; call = symbols_call(symbols, call)->parent)
		TRY(VECTOR_PUSH(&perfetto->path, call));
	if (call == CALL_CUT || !perfetto->path.count)
		TRY(VECTOR_PUSH(&perfetto->path, call));
	size_t kept = 0;
	for (; kept < track->open.count && perfetto->path.count &&
	       same_function(symbols, track->open.items[kept].call,
			     perfetto->path.items[perfetto->path.count - 1]);
	     kept++)
		perfetto->path.count--;
	close_slices(perfetto, track, kept);
	while (perfetto->path.count) {
		call = perfetto->path.items[--perfetto->path.count];
		TRY(VECTOR_PUSH(&track->open, (struct slice){ call, start }));
	}
	track->end = end;
	return NULL;
}

static struct error *add_sample(struct perfetto *perfetto, const struct event *event)
{
	const struct playback *playback = perfetto->playback;
	struct track *track;
	TRY(find_track(perfetto, event->thread, 0, &track));
	uint64_t frequency = playback->header->cpu_frequency;
	uint64_t period = frequency ? SECOND / frequency : WIDTH_WITHOUT_RATE;
	if (cpu_period_is_time(playback))
		period = event->sample.period;
	uint64_t start = MAX(event->time - MIN(period, event->time), track->end);
	/* Less than half a period between two samples' spans is jitter, rather than a pause. */
	if (start - track->end > period / 2)
		close_slices(perfetto, track, 0);
	else if (track->open.count)
		start = track->end;
	return add_stack(perfetto, track, event->stack, start, event->time);
}

/* A sampled wait is drawn at its own length. */
static struct error *add_wait(struct perfetto *perfetto, const struct event *event)
{
	struct track *track;
	TRY(find_track(perfetto, event->thread, WAITS_TID_OFFSET, &track));
	uint64_t start = MAX(event->wait.from, track->end);
	if (start > track->end)
		close_slices(perfetto, track, 0);
	return add_stack(perfetto, track, event->stack, start, MAX(wait_end(event), start));
}

static struct error *write_call(void *context, const char *name, const struct counted_call *call,
				uint64_t end_time)
{
	struct perfetto *perfetto = context;
	const struct counter_names *names = perfetto->counters->names;
	struct json *json = &perfetto->json;
	struct track *track;
	TRY(find_track(perfetto, call->thread, CALLS_TID_OFFSET, &track));
	begin_slice(json, track, "call", name, call->start_time, end_time);
	json_begin_object(json, "args");
	for (unsigned counter = 0; counter < names->count; counter++) {
		if (!isnan(call->values[counter]))
			json_double(json, names->names[counter], round(call->values[counter]));
	}
	json_end_object(json);
	json_end_object(json);
	return NULL;
}

static void write_instant(struct perfetto *perfetto, const struct event *event)
{
	const struct catalog *catalog = perfetto->playback->catalog;
	const struct thread *thread = catalog_thread(catalog, event->thread);
	uint32_t pid = event->thread ? catalog_image(catalog, thread->image)->pid : TARGET_PID;
	struct json *json = &perfetto->json;
	begin_event(json, "i", event_name(event), pid, pid, event->time);
	json_string(json, "s", "p");
	json_begin_object(json, "args");
	event_write_json(perfetto->playback, event, json);
	json_end_object(json);
	json_end_object(json);
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct perfetto *perfetto = context;
	struct playback *playback = perfetto->playback;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event_is_sample_or_wait(event) && export_has_event(perfetto->job, event))
			TRY(symbols_request(&playback->symbols, event->stack));
	}
	TRY(symbols_resolve(&playback->symbols));
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event->kind == EVENT_CPU_SAMPLE && export_has_event(perfetto->job, event))
			TRY(add_sample(perfetto, event));
		else if (event->kind == EVENT_WAIT && export_has_event(perfetto->job, event))
			TRY(add_wait(perfetto, event));
		else if ((event_has(event, IS_LIFECYCLE) || event_is_loss(event)) &&
			 export_has_event(perfetto->job, event))
			write_instant(perfetto, event);
	}
	playback->stopped = ferror(perfetto->json.file);
	return NULL;
}

static void write_name(struct json *json, const char *kind, uint32_t pid, uint32_t tid,
		       const char *name)
{
	begin_event(json, "M", kind, pid, tid, 0);
	json_begin_object(json, "args");
	json_string(json, "name", name);
	json_end_object(json);
	json_end_object(json);
}

static void finish_tracks(struct perfetto *perfetto)
{
	const struct catalog *catalog = perfetto->playback->catalog;
	write_name(&perfetto->json, "process_name", TARGET_PID, TARGET_PID, "all processes");
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_IMAGES); id++) {
		uint32_t pid = catalog_image(catalog, id)->pid;
		if (playback_selects(perfetto->playback, id))
			write_name(&perfetto->json, "process_name", pid, pid,
				   image_short_name(catalog, id));
	}
	for (uint32_t id = 0; id < perfetto->tracks.count; id++) {
		struct track *track = intern_table_row(&perfetto->tracks, id);
		char name[128];
		bool waits = track->tid >= WAITS_TID_OFFSET;
		if (track->tid >= CALLS_TID_OFFSET)
			snprintf(name, sizeof(name), "%s of %.64s %u",
				 waits ? "waits" : "counted calls",
				 catalog_string(catalog, track->name),
				 track->tid - (waits ? WAITS_TID_OFFSET : CALLS_TID_OFFSET));
		write_name(&perfetto->json, "thread_name", track->pid, track->tid,
			   track->tid >= CALLS_TID_OFFSET ? name
							  : catalog_string(catalog, track->name));
		close_slices(perfetto, track, 0);
	}
}

static void write_series(const struct timeline *timeline, const struct series *series,
			 struct json *json)
{
	for (size_t point = 0; series->shown && point < timeline->points; point++) {
		if (isnan(series->values.items[point]))
			continue;
		begin_event(json, "C", series->key, TARGET_PID, TARGET_PID,
			    timeline_time(timeline, point));
		json_begin_object(json, "args");
		json_double(json, "value", series->values.items[point]);
		json_end_object(json);
		json_end_object(json);
	}
}

static struct error *finish(struct perfetto *perfetto)
{
	struct timeline *timeline = perfetto->timeline;
	struct json *json = &perfetto->json;
	finish_tracks(perfetto);
	TRY(timeline_finish(timeline, COUNTER_POINTS, true));
	for (int id = 0; id < SERIES_COUNT; id++)
		write_series(timeline, &timeline->series[id], json);
	json_end_array(json);
	json_begin_object(json, "metadata");
	json_string(json, "source", "reel " REEL_VERSION);
	coverage_write_json(&timeline->coverage, json);
	json_end_object(json);
	json_end_object(json);
	warnings_announce(&timeline->warnings, WARNING_REMARK);
	return NULL;
}

struct error *export_perfetto(const struct export_job *job)
{
	struct perfetto perfetto CLEANUP(perfetto_deinit) = { .job = job };
	INTERN_TABLE_INIT(&perfetto.tracks, struct track, name);
	struct playback *playback = perfetto.playback = job->analysis->playback;
	TRY(timeline_create(job->analysis, job->timeline, &perfetto.timeline));
	if (!job->only_that_cost) {
		TRY(counter_model_create(playback, 0, &perfetto.counters));
		perfetto.counters->listener = (struct call_listener){ write_call, &perfetto };
	}
	TRY(playback_add_window_consumer(playback, consume, &perfetto, kinds_with(IS_WAIT)));

	TRY(output_open(job->output));
	playback->quiet = job->output->file == stdout;
	perfetto.json = json_begin_document(job->output->file);
	json_begin_array(&perfetto.json, "traceEvents");
	TRY(playback_run(playback));
	if (!playback->stopped)
		TRY(finish(&perfetto));
	return output_finish(job->output);
}
