#include "recorder/pipeline/output.h"

#include "common/units.h"
#include "format/open_waits.h"
#include "recorder/pipeline/flight.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"

/* Even with the wait to be ordered, a killed recorder then loses under a second of events. */
#define FLUSH_INTERVAL (500 * MILLISECOND)

enum {
	PARTS_IN_WINDOW = 8, /* of --keep */
	SMALLEST_PART = 2048,
	END_RECORD_ROOM = 128,
	/* Under a limit on size, chunks are cut to fit. */
	USUAL_EVENT_SIZE = 4,
	FEWEST_EVENTS_IN_CHUNK = 16,
	MOST_EVENTS_IN_CHUNK = 1 << 19,
};

struct request {
	uint64_t time;
	const char *reason;
};

struct output {
	const struct trace_header *header;
	struct catalog *catalog;
	const struct output_config *config;
	struct archive *archive;
	struct write_queue *queue;
	struct trace_writer *writer;
	struct output_totals totals;
	uint64_t flushed_at;
	uint64_t time; /* that the trace had reached at the last flush */

	struct output_file file;
	struct extent extent;
	bool must_write; /* no limit applies to this piece */
	uint64_t unflushed_events;
	uint64_t unflushed_records; /* those of kinds without a name, which no report counts */
	uint64_t chunk_events; /* how many to take before a flush */
	uint64_t event_size; /* in the latest chunk */
	bool full;
	bool is_in_scan; /* whose records must stay in one file */
	struct checkpointer live;

	/* With --rotate or --keep: */
	struct series series; /* its path is NULL otherwise */
	struct flight *flight;
	struct open_waits open_waits;
	uint64_t files;
	uint64_t earlier_files; /* the number after which those of --rotate begin */
	uint64_t file_size; /* or 0 */
	uint64_t file_duration; /* or 0 */
	VECTOR(struct request) requests;
	uint64_t checkpoint_work; /* nanoseconds, in all */
	bool warned_of_checkpoints;
};

/* Of the file that is being written, unless that is a flight recorder's part. */
static uint64_t file_number(const struct output *output)
{
	return output->earlier_files + output->files;
}

static struct error *create_next_file(struct output *output)
{
	output->files++;
	output->extent = (struct extent){ .start_time = output->time };
	return output->flight
		       ? flight_create_part(output->flight, &output->file)
		       : series_create_file(&output->series, file_number(output), &output->file);
}

static struct error *create_first_file(struct output *output)
{
	const struct series *series = &output->series;
	if (output_is_flight_recorder(output->config)) {
		TRY(check_replaceable(series->folder, series->name));
		TRY(flight_create(output->config, series, output->archive, &output->flight));
	} else if (output->archive) {
		TRY(series_last_number(series, &output->earlier_files));
	} else {
		TRY(archive_check_absence(series));
		TRY(series_check_retirement(series));
	}
	return create_next_file(output);
}

static struct error *set_up_series(struct output *output)
{
	const struct output_config *config = output->config;
	output->file_size = config->rotate_size;
	output->file_duration = config->rotate_duration;
	if (config->keep_size)
		output->file_size = MAX(config->keep_size / PARTS_IN_WINDOW, SMALLEST_PART);
	if (config->keep_duration)
		output->file_duration = MAX(config->keep_duration / PARTS_IN_WINDOW, SECOND);
	TRY(series_init(&output->series, config->path));
	struct error *error = create_first_file(output);
	return error ? error_wrap(error, "cannot write %s", config->path) : NULL;
}

struct error *output_create(const struct output_config *config, const struct trace_header *header,
			    struct catalog *catalog, struct archive *archive,
			    struct output **output)
{
	TRY_ALLOCATE(*output, 1);
	**output = (struct output){ header, catalog, config, archive, .file = OUTPUT_FILE_NONE };
	checkpointer_init(&(*output)->live, catalog, header->sample_interval);
	(*output)->live.follows_reallocs = config->follows_blocks && !header->sample_interval;
	return output_has_series(config) ? set_up_series(*output)
					 : output_file_init(&(*output)->file, config->path);
}

void output_destroy(struct output *output)
{
	if (!output)
		return;
	trace_writer_destroy(output->writer);
	write_queue_destroy(output->queue);
	output_file_deinit(&output->file);
	flight_destroy(output->flight);
	if (output->series.path)
		series_deinit(&output->series);
	checkpointer_deinit(&output->live);
	open_waits_deinit(&output->open_waits);
	vector_deinit(&output->requests);
	free(output);
}

static const char *destination(const struct output *output)
{
	return strcmp(output->config->path, "-") == 0 ? "stdout" : output->config->path;
}

/* The writer fails when --max-size refuses a chunk, and that is no error. */
static struct error *explain(const struct output *output, struct error *error)
{
	if (error && !output->full)
		return error_wrap(error, "the trace in %s ends early",
				  output_rotates(output->config)
					  ? series_path(&output->series, file_number(output)).text
					  : destination(output));
	error_destroy(error);
	return NULL;
}

static uint64_t room(uint64_t limit, uint64_t used)
{
	return limit ? limit - MIN(limit, used + END_RECORD_ROOM) : UINT64_MAX;
}

static struct error *write_piece(void *context, const void *bytes, size_t size)
{
	struct output *output = context;
	if (!output->must_write && size > room(output->config->max_size, output->totals.bytes)) {
		output->full = true;
		return error_create(OUTPUT_FULL_REASON);
	}
	output->totals.bytes += size;
	output->extent.size += size;
	output->extent.contents += output->must_write ? 0 : size;
	return write_queue_add(output->queue, output->file.descriptor, bytes, size);
}

static struct trace_sink sink_of(struct output *output)
{
	return (struct trace_sink){ write_piece, output };
}

/* A chunk's size is known only once it is written, so each aims at half of the room left. */
static void plan_chunk(struct output *output)
{
	uint64_t left = MIN(room(output->config->max_size, output->totals.bytes),
			    room(output->file_size, output->extent.contents));
	uint64_t events = left / 2 / MAX(output->event_size, USUAL_EVENT_SIZE);
	output->chunk_events =
		left == UINT64_MAX ? UINT64_MAX
				   : MIN(MAX(events, FEWEST_EVENTS_IN_CHUNK), MOST_EVENTS_IN_CHUNK);
}

static struct error *flush(struct output *output, uint64_t time)
{
	uint64_t before = output->totals.bytes;
	TRY(trace_writer_flush(output->writer, time));
	output->time = trace_writer_time(output->writer);
	if (output->unflushed_events)
		output->event_size = (output->totals.bytes - before) / output->unflushed_events;
	output->totals.events += output->unflushed_events - output->unflushed_records;
	output->unflushed_events = output->unflushed_records = 0;
	if (output->flight)
		flight_update(output->flight, output->extent, output->time);
	plan_chunk(output);
	return NULL;
}

/*
 * A file gets its name only once its first bytes are written, so that a full disk cannot replace an
 * earlier trace with one that is unreadable.
 */
static struct error *publish_file(struct output *output)
{
	output->must_write = false;
	if (output->file.temporary_name)
		TRY(write_queue_drain(output->queue));
	if (output_rotates(output->config) && output->files == 1 && !output->archive)
		TRY(series_retire(&output->series));
	if (!output->flight)
		archive_expect(output->archive, file_number(output));
	TRY(output_file_commit(&output->file));
	plan_chunk(output);
	return output->flight ? flight_add_part(output->flight, &output->file, output->extent)
			      : NULL;
}

struct error *output_begin(struct output *output)
{
	output->must_write = true;
	TRY(write_queue_create(&output->queue));
	struct error *error = trace_writer_create(output->header, output->catalog, sink_of(output),
						  &output->writer);
	error = error ?: trace_writer_flush(output->writer, 0);
	error = error ?: publish_file(output);
	error = error ?: archive_begin(output->archive);
	return error ? error_wrap(error, "cannot write %s", destination(output)) : NULL;
}

static struct error *end_file(struct output *output, const char *reason)
{
	output->must_write = true;
	TRY(trace_writer_write_end(output->writer, sink_of(output), reason));
	TRY(write_queue_drain(output->queue));
	return output->flight ? NULL : archive_add(output->archive, file_number(output));
}

static struct error *put_checkpoint(struct output *output)
{
	uint64_t started = clock_now();
	event_vector blocks CLEANUP(vector_deinit) = { 0 };
	TRY(checkpointer_list(&output->live, &blocks));
	TRY(trace_writer_checkpoint(output->writer, output->time, blocks.items, blocks.count));

	output->checkpoint_work += clock_now() - started;
	if (output->checkpoint_work > MAX(output->time / 4, 2 * SECOND) &&
	    !output->warned_of_checkpoints) {
		output->warned_of_checkpoints = true;
		say("warning: checkpoints of %s live blocks take much of the recorder's time; a "
		    "larger %s makes them rarer",
		    format_count(blocks.count).text, output->flight ? "--keep" : "--rotate");
	}
	return NULL;
}

/* A thread may wait through all of a file, and have no other event there. */
static struct error *repeat_open_waits(struct output *output)
{
	struct open_waits *waits = &output->open_waits;
	if (!waits->list.count)
		return NULL;
	/* The writer raises their times to the file's start. */
	TRY(trace_writer_add(output->writer, waits->list.items, waits->list.count));
	return trace_writer_flush(output->writer, 0);
}

static struct error *start_next_file(struct output *output)
{
	TRY(flush(output, 0));
	TRY(end_file(output, END_REASON_CONTINUES));
	output_file_deinit(&output->file);
	TRY(create_next_file(output));
	TRY(trace_write_signature(sink_of(output)));
	TRY(put_checkpoint(output));
	TRY(repeat_open_waits(output));
	return publish_file(output);
}

static bool file_is_old(const struct output *output, uint64_t time)
{
	return output->file_duration && time >= output->extent.start_time &&
	       time - output->extent.start_time >= output->file_duration;
}

static bool file_is_done(const struct output *output)
{
	uint64_t size = output->file_size;
	return (output->extent.contents && room(size, output->extent.contents) <= size / 8) ||
	       file_is_old(output, output->time);
}

const struct checkpointer *output_live_blocks(const struct output *output)
{
	return output->series.path || output->config->follows_blocks ? &output->live : NULL;
}

/* It concerns only the kinds after EVENT_NOTE, so the others cost one comparison. */
static struct error *note_rare_event(struct output *output, const struct event *event)
{
	output->unflushed_records += !event_kinds[event->kind].name;
	if (event->kind == EVENT_SCAN && event->scan_record <= SCAN_END)
		output->is_in_scan = event->scan_record == SCAN_BEGIN;
	return event_has(event, IS_WAIT) && output->series.path
		       ? open_waits_apply(&output->open_waits, event)
		       : NULL;
}

static struct error *take(struct output *output, const struct event *events, size_t count)
{
	for (size_t taken; count; events += taken, count -= taken) {
		if (file_is_done(output) && !output->is_in_scan)
			TRY(start_next_file(output));
		taken = MIN(count, output->chunk_events - output->unflushed_events);
		TRY(trace_writer_add(output->writer, events, taken));
		if (output_live_blocks(output))
			TRY(checkpointer_apply(&output->live, events, taken));
		output->unflushed_events += taken;
		for (size_t index = 0; index < taken; index++) {
			if (UNLIKELY(events[index].kind > EVENT_NOTE))
				TRY(note_rare_event(output, &events[index]));
		}
		if (output->unflushed_events == output->chunk_events)
			TRY(flush(output, 0));
	}
	return NULL;
}

struct error *output_take(void *context, const struct event *events, size_t count)
{
	struct output *output = context;
	return output->full ? NULL : explain(output, take(output, events, count));
}

struct error *output_request_file(struct output *output, uint64_t time, const char *reason)
{
	return VECTOR_PUSH(&output->requests, (struct request){ time, reason });
}

bool output_has_requests(const struct output *output)
{
	return output->requests.count;
}

static struct error *serve_request(struct output *output, uint64_t time)
{
	struct request *requests = output->requests.items;
	const char *reason = requests->reason;
	memmove(requests, requests + 1, --output->requests.count * sizeof(*requests));
	TRY(flush(output, time));
	if (!output->flight)
		return start_next_file(output);
	TRY(write_queue_drain(output->queue));
	flight_begin_dump(output->flight, output->writer, reason);
	return NULL;
}

static struct error *advance(struct output *output, uint64_t time)
{
	bool can_serve = !output->flight || flight_end_dump(output->flight, false);
	if (can_serve && output->requests.count && output->requests.items[0].time <= time)
		TRY(serve_request(output, time));
	if (time < output->flushed_at + FLUSH_INTERVAL && !file_is_old(output, time))
		return NULL;
	output->flushed_at = time;
	TRY(flush(output, time));
	return file_is_done(output) ? start_next_file(output) : NULL;
}

struct error *output_advance(struct output *output, uint64_t time)
{
	return output->full ? NULL : explain(output, advance(output, time));
}

struct error *output_sweep(struct output *output, struct catalog_marks *marks)
{
	if (!output->full)
		TRY(explain(output, flush(output, 0)));
	VECTOR_FOR_EACH(wait, &output->open_waits.list)
		catalog_mark_event(marks, wait);
	if (output_live_blocks(output))
		TRY(checkpointer_prune(&output->live, marks));
	return trace_writer_sweep(output->writer, marks);
}

bool output_is_full(const struct output *output)
{
	return output->full;
}

bool output_is_backed_up(const struct output *output)
{
	return write_queue_backlog(output->queue) > WRITE_QUEUE_CAPACITY / 3 * 2;
}

struct error *output_finish(struct output *output, uint64_t time, const char *reason)
{
	if (!output->full)
		TRY(explain(output, flush(output, time)));
	while (output->flight && flight_end_dump(output->flight, true) && output->requests.count)
		TRY(explain(output, serve_request(output, time)));
	struct error *error = end_file(output, output->full ? OUTPUT_FULL_REASON : reason);
	if (error)
		return error_wrap(error, "the trace in %s ends early", destination(output));
	return output->flight ? flight_finish(output->flight, output->writer, reason) : NULL;
}

struct output_totals output_totals(const struct output *output)
{
	uint64_t unflushed = output->unflushed_events - output->unflushed_records;
	return (struct output_totals){
		output->totals.events + (output->full ? 0 : unflushed),
		output->flight ? flight_size(output->flight) : output->totals.bytes,
	};
}

struct path_text output_pattern(const struct output *output)
{
	/* The files of several recordings cannot be read together. */
	if (output_rotates(output->config))
		return output->files == 1 || output->earlier_files
			       ? path_argument(
					 series_path(&output->series, file_number(output)).text)
			       : series_pattern(&output->series);
	return path_argument(strcmp(output->config->path, "-") == 0 ? "FILE"
								    : output->config->path);
}

struct path_text output_summary(const struct output *output)
{
	struct output_totals totals = output_totals(output);
	struct path_text what = path_printf("%s", format_counted(totals.events, "event").text);
	if (output->flight)
		what = path_printf("the last %s",
				   format_duration(flight_duration(output->flight)).text);
	struct unit_text files = format_counted(output->files, "file");
	return path_printf("%s (%s) to %s", what.text, format_size(totals.bytes).text,
			   output_rotates(output->config) ? files.text : destination(output));
}
