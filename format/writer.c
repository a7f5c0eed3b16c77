#include "format/writer.h"

#include "common/units.h"
#include "format/chunk_writer.h"
#include "format/columns.h"
#include "format/event_encoder.h"

/* Shorter segments lose less to damage, but repeat their definitions more often. */
#define SEGMENT_SIZE (16 * MIB)
#define SEGMENT_DURATION (60 * SECOND)

enum { REPEATED_NOTES_MAX = 4096 };

struct note {
	uint32_t sources;
	uint32_t thread;
	uint32_t label;
};

struct trace_writer {
	struct trace_header header;
	struct trace_sink sink;
	struct chunk_writer chunks;
	struct definition_encoder definitions;
	struct event_encoder *events;
	struct intern_table notes; /* for checkpoints to repeat */
	struct buffer payload;
	struct buffer outline;
	struct buffer output;
	/* These two move on only when the sink has taken a chunk. */
	uint64_t sequence;
	uint64_t time;
	uint64_t segment_time;
	uint64_t segment_size; /* without its checkpoint */
	unsigned flags; /* of the next chunk */
	bool in_segment;
	bool failed;
};

static uint64_t round_time(const struct trace_writer *writer, uint64_t time)
{
	return time - time % writer->header.time_resolution;
}

static struct chunk_header next_header(const struct trace_writer *writer, enum chunk_kind kind)
{
	return (struct chunk_header){
		.kind = kind,
		.sequence = writer->sequence,
		.from_time = writer->time,
		.to_time = writer->time,
		.recording = writer->header.recording_id,
	};
}

/* Writes the payload as a chunk that reaches from the writer's time to `until`. */
static struct error *put_chunk(struct trace_writer *writer, enum chunk_kind kind, uint64_t until)
{
	struct chunk_header header = next_header(writer, kind);
	header.flags = writer->flags;
	header.to_time = until;
	TRY(chunk_writer_encode(&writer->chunks, header, &writer->payload, &writer->outline,
				&writer->output));
	TRY(writer->sink.write(writer->sink.context, writer->output.bytes, writer->output.size));
	writer->payload.size = writer->outline.size = 0;
	writer->sequence++;
	writer->time = until;
	writer->segment_size += writer->output.size;
	return NULL;
}

static struct error *put_segment_header(struct trace_writer *writer)
{
	writer->in_segment = true;
	writer->segment_time = writer->time;
	writer->segment_size = 0;
	trace_header_encode(&writer->header, writer->definitions.catalog, &writer->payload);
	return put_chunk(writer, CHUNK_SEGMENT, writer->time);
}

static struct error *put_pending_definitions(void *context)
{
	struct trace_writer *writer = context;
	if (!writer->in_segment)
		TRY(put_segment_header(writer));
	if (!writer->definitions.pending_size)
		return NULL;
	definition_encoder_take(&writer->definitions, &writer->payload);
	return put_chunk(writer, CHUNK_DEFINITIONS, writer->time);
}

static struct error *put_definitions(struct trace_writer *writer)
{
	TRY(definition_encoder_add_titles(&writer->definitions));
	TRY(definition_encoder_add_later_names(&writer->definitions));
	TRY(definition_encoder_add_mappings(&writer->definitions));
	return put_pending_definitions(writer);
}

struct error *trace_write_signature(struct trace_sink sink)
{
	uint8_t signature[TRACE_SIGNATURE_SIZE] = TRACE_MAGIC;
	signature[TRACE_MAGIC_SIZE] = FORMAT_VERSION;
	return sink.write(sink.context, signature, sizeof(signature));
}

struct error *trace_writer_create(const struct trace_header *header, const struct catalog *catalog,
				  struct trace_sink sink, struct trace_writer **writer)
{
	struct trace_writer *created AUTO(trace_writer_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	created->header = *header;
	created->header.time_resolution = MAX(header->time_resolution, 1);
	created->sink = sink;
	created->definitions.catalog = catalog;
	created->definitions.spill = put_pending_definitions;
	created->definitions.spill_context = created;
	definition_encoder_begin_segment(&created->definitions);
	intern_table_init(&created->notes, sizeof(struct note), sizeof(struct note));
	TRY(event_encoder_create(&created->definitions, created->header.time_resolution,
				 &created->events));
	TRY(chunk_writer_init(&created->chunks));
	TRY(trace_write_signature(sink));
	*writer = TAKE(created);
	return NULL;
}

void trace_writer_destroy(struct trace_writer *writer)
{
	if (!writer)
		return;
	chunk_writer_deinit(&writer->chunks);
	definition_encoder_deinit(&writer->definitions);
	event_encoder_destroy(writer->events);
	intern_table_deinit(&writer->notes);
	buffer_deinit(&writer->payload);
	buffer_deinit(&writer->outline);
	buffer_deinit(&writer->output);
	free(writer);
}

static struct error *close_events_chunk(struct trace_writer *writer, uint64_t time)
{
	TRY(put_definitions(writer));
	uint64_t until = MAX(round_time(writer, time), event_encoder_time(writer->events));
	if (event_encoder_count(writer->events) || until > writer->time) {
		TRY(event_encoder_take(writer->events, &writer->payload, &writer->outline));
		TRY(put_chunk(writer, CHUNK_EVENTS, until));
	}
	event_encoder_begin(writer->events, writer->time, false);
	return NULL;
}

static bool segment_is_full(const struct trace_writer *writer)
{
	return writer->segment_size >= SEGMENT_SIZE ||
	       writer->time - writer->segment_time >= SEGMENT_DURATION ||
	       definition_encoder_is_crowded(&writer->definitions);
}

static struct error *open_plain_segment(struct trace_writer *writer)
{
	definition_encoder_begin_segment(&writer->definitions);
	return put_segment_header(writer);
}

static struct error *flush(struct trace_writer *writer, uint64_t time)
{
	TRY(close_events_chunk(writer, time));
	return segment_is_full(writer) ? open_plain_segment(writer) : NULL;
}

struct error *trace_writer_repeat_note(struct trace_writer *writer, const struct event *event)
{
	struct note note = { event->sources, event->thread, event->label };
	uint32_t id;
	return writer->notes.count < REPEATED_NOTES_MAX
		       ? intern_table_add(&writer->notes, &note, &id)
		       : NULL;
}

static struct error *add_events(struct trace_writer *writer, const struct event *events,
				size_t count)
{
	for (size_t done = 0, taken; done < count; done += taken) {
		TRY(event_encoder_add(writer->events, events + done, count - done, &taken));
		if (done + taken < count)
			TRY(flush(writer, 0));
	}
	for (size_t index = 0; index < count; index++) {
		if (events[index].kind == EVENT_NOTE)
			TRY(trace_writer_repeat_note(writer, &events[index]));
	}
	return NULL;
}

/*
 * A checkpoint repeats the notes, since an early warning also holds for a file that starts later.
 */
static struct error *repeat_notes(struct trace_writer *writer)
{
	event_encoder_begin(writer->events, writer->time, false);
	for (uint32_t id = 0; id < writer->notes.count; id++) {
		const struct note *note = intern_table_row(&writer->notes, id);
		struct event event = {
			.kind = EVENT_NOTE,
			.sources = note->sources,
			.thread = note->thread,
			.label = note->label,
		};
		size_t taken;
		TRY(event_encoder_add(writer->events, &event, 1, &taken));
	}
	return close_events_chunk(writer, 0);
}

static struct error *put_checkpoint(struct trace_writer *writer, uint64_t time,
				    const struct event *live, size_t count)
{
	if (writer->in_segment || event_encoder_count(writer->events))
		TRY(close_events_chunk(writer, time));
	else
		writer->time = round_time(writer, time);

	writer->flags = CHUNK_CHECKPOINT_FOLLOWS;
	definition_encoder_begin_segment(&writer->definitions);
	TRY(put_segment_header(writer));
	TRY(repeat_notes(writer));
	for (size_t done = 0, taken = 0; writer->flags; done += taken) {
		event_encoder_begin(writer->events, writer->time, true);
		if (count)
			TRY(event_encoder_add(writer->events, live + done, count - done, &taken));
		TRY(put_definitions(writer));
		if (done + taken == count)
			writer->flags = 0;
		TRY(event_encoder_take(writer->events, &writer->payload, &writer->outline));
		TRY(put_chunk(writer, CHUNK_CHECKPOINT, writer->time));
	}
	writer->segment_size = 0;
	event_encoder_begin(writer->events, writer->time, false);
	return NULL;
}

/* A failure leaves a chunk half built, so anything written after it would be read wrongly. */
static struct error *check_usable(const struct trace_writer *writer)
{
	return writer->failed ? error_create("the trace has ended at an earlier failure") : NULL;
}

static struct error *note_outcome(struct trace_writer *writer, struct error *error)
{
	writer->failed = error != NULL;
	return error;
}

struct error *trace_writer_add(struct trace_writer *writer, const struct event *events,
			       size_t count)
{
	TRY(check_usable(writer));
	return note_outcome(writer, add_events(writer, events, count));
}

struct error *trace_writer_flush(struct trace_writer *writer, uint64_t time)
{
	TRY(check_usable(writer));
	return note_outcome(writer, flush(writer, time));
}

struct error *trace_writer_checkpoint(struct trace_writer *writer, uint64_t time,
				      const struct event *live, size_t count)
{
	TRY(check_usable(writer));
	return note_outcome(writer, put_checkpoint(writer, time, live, count));
}

struct error *trace_writer_sweep(struct trace_writer *writer, struct catalog_marks *marks)
{
	for (uint32_t id = 0; id < writer->notes.count; id++) {
		const struct note *note = intern_table_row(&writer->notes, id);
		catalog_mark(marks, TABLE_THREADS, note->thread);
		catalog_mark(marks, TABLE_STRINGS, note->label);
	}
	/* A stack that recurs would otherwise be defined again, and make the trace larger. */
	const id_list *defined = &writer->definitions.local_ids[TABLE_STACKS];
	for (uint32_t id = 0; id < defined->count; id++) {
		if (defined->items[id])
			catalog_mark(marks, TABLE_STACKS, id);
	}
	return catalog_sweep(marks) ?: definition_encoder_forget_dropped(&writer->definitions);
}

uint64_t trace_writer_time(const struct trace_writer *writer)
{
	return writer->time;
}

struct error *trace_writer_skip(struct trace_writer *writer, uint64_t from, uint64_t to)
{
	TRY(check_usable(writer));
	TRY(note_outcome(writer, close_events_chunk(writer, from)));
	writer->sequence++;
	writer->time = MAX(writer->time, round_time(writer, to));
	writer->in_segment = false;
	definition_encoder_begin_segment(&writer->definitions);
	event_encoder_begin(writer->events, writer->time, false);
	return NULL;
}

struct error *trace_writer_write_end(const struct trace_writer *writer, struct trace_sink sink,
				     const char *reason)
{
	struct buffer payload CLEANUP(buffer_deinit) = { 0 };
	struct buffer output CLEANUP(buffer_deinit) = { 0 };
	column_put(&payload, END_COLUMN_REASON, reason, strnlen(reason ?: "", STRING_MAX_LENGTH));
	TRY(chunk_writer_encode(&writer->chunks, next_header(writer, CHUNK_END), &payload, NULL,
				&output));
	return sink.write(sink.context, output.bytes, output.size);
}

struct error *trace_writer_finish(struct trace_writer *writer, uint64_t time, const char *reason)
{
	TRY(check_usable(writer));
	TRY(note_outcome(writer, close_events_chunk(writer, time)));
	return trace_writer_write_end(writer, writer->sink, reason);
}
