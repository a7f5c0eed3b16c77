/*
 * The sequencer, which is the last of the reader's three parts. It takes chunks from the scanner,
 * decides which of them continue the trace, and hands those to the segment decoder.
 */
#include "format/reader.h"

#include <errno.h>
#include <inttypes.h>

#include "format/segment_decoder.h"

struct trace_reader {
	struct chunk_scanner scanner;
	const struct byte_source *source; /* or NULL */
	const struct scanned_chunk *scanned; /* the latest */
	struct catalog catalog;
	struct segment_decoder decoder;
	struct trace_header header;
	struct trace_status status;

	uint64_t next_sequence;
	uint64_t intact_until; /* the time at which a gap would start */
	uint64_t file_sequence; /* the sequence number at which the latest file started */
	bool at_file_start; /* the signature was the last thing read */
	bool in_overlap; /* this file has so far only repeated earlier ones */
	bool in_segment; /* if not, chunks are skipped until a segment starts */
	bool in_damage; /* no chunk was used since the last damage */
	bool in_checkpoint; /* more chunks of a checkpoint follow */
	/* this segment's checkpoint is needed: earlier chunks were not read */
	bool wants_checkpoint;
	bool gives_every_checkpoint;
	bool end_reached; /* some end record follows the last chunk used */
	bool spans_files; /* more than one file has contributed a segment */
	bool exhausted;

	bool gap_due;
	bool restart_due;
	struct event gap;
};

static const char *file_name(const struct trace_reader *reader)
{
	return reader->scanned->file_name;
}

/* Damage that follows other damage counts as the same place. */
static void note_damage(struct trace_reader *reader, const char *what)
{
	struct trace_status *status = &reader->status;
	bool several = reader->scanner.files.files.count > 1;
	if (!status->damaged_places)
		snprintf(status->first_damage, sizeof(status->first_damage),
			 "at byte %" PRIu64 "%s%.80s, %s", reader->scanned->chunk.offset,
			 several ? " of " : "", several ? basename(file_name(reader)) : "", what);
	status->damaged_places += !reader->in_damage;
	reader->in_damage = true;
}

/*
 * Turns an error in a chunk's contents into damage, which costs the rest of the segment. Lack of
 * memory and an unknown must-understand part stay errors.
 */
static struct error *absorb(struct trace_reader *reader, struct error *error)
{
	if (!error)
		return NULL;
	if (error_number(error) == ENOMEM)
		return error_wrap(error, "cannot read %s", file_name(reader));
	struct error *cause AUTO_ERROR = error;
	if (error_number(cause) == ENOTSUP)
		return error_create("%s uses a part of the format that this reel does not know, at "
				    "byte %" PRIu64 ": use a newer reel",
				    file_name(reader), reader->scanned->chunk.offset);
	note_damage(reader, error_message(cause));
	reader->in_segment = false;
	return NULL;
}

/* Queues a gap for what was stepped over, up to `time`. */
static struct error *queue_gap(struct trace_reader *reader, uint64_t time, const char *reason)
{
	reader->gap = (struct event){
		.time = time,
		.kind = EVENT_GAP,
		.sources = SOURCE_ALL,
		.span.from = reader->intact_until,
	};
	reader->gap_due = true;
	return catalog_add_string(&reader->catalog, reason, &reader->gap.label);
}

static bool is_between_files(const struct trace_reader *reader)
{
	return reader->at_file_start && reader->status.segments;
}

static struct error *queue_gap_before_chunk(struct trace_reader *reader)
{
	return queue_gap(reader, reader->scanned->chunk.header.from_time,
			 is_between_files(reader) ? "a part of the recording is missing"
						  : "the trace is damaged");
}

/* A needed checkpoint that breaks off leaves a gap, or its missing blocks would pass for freed. */
static struct error *close_checkpoint(struct trace_reader *reader)
{
	bool incomplete = reader->in_checkpoint && reader->wants_checkpoint;
	reader->in_checkpoint = reader->wants_checkpoint = false;
	if (!incomplete || reader->gap_due)
		return NULL;
	note_damage(reader, "a checkpoint is incomplete");
	return queue_gap(reader, reader->status.end_time, "a checkpoint is incomplete");
}

static struct error *check_times(const struct trace_reader *reader, uint64_t resolution)
{
	const struct chunk_header *chunk = &reader->scanned->chunk.header;
	if (chunk->from_time < reader->status.end_time || chunk->to_time < chunk->from_time ||
	    chunk->from_time % resolution || chunk->to_time % resolution)
		return error_create("a chunk has impossible times");
	return NULL;
}

static struct error *begin_segment(struct trace_reader *reader, bool follows_on)
{
	const struct chunk_header *chunk = &reader->scanned->chunk.header;
	bool first = !reader->status.segments;
	struct trace_header header;
	TRY(segment_decoder_begin(&reader->decoder, &reader->scanned->chunk, &header));
	TRY(check_times(reader, header.time_resolution));
	if (first)
		reader->header = header;
	if (!trace_headers_are_equal(&header, &reader->header) ||
	    (uint32_t)header.recording_id != chunk->recording)
		return error_create("a segment belongs to another recording");

	bool has_checkpoint = chunk->flags & CHUNK_CHECKPOINT_FOLLOWS;
	if (first && chunk->sequence && !has_checkpoint)
		note_damage(reader, "the start of the recording is missing");
	if (first && (!reader->status.damaged_places || !chunk->sequence))
		reader->status.start_time = chunk->from_time;
	else if (!follows_on)
		TRY(queue_gap_before_chunk(reader));

	TRY(close_checkpoint(reader));
	reader->in_checkpoint = has_checkpoint;
	reader->wants_checkpoint =
		has_checkpoint &&
		(!follows_on || chunk->sequence == reader->scanner.start.sequence);
	reader->restart_due =
		reader->wants_checkpoint || (has_checkpoint && reader->gives_every_checkpoint);
	reader->in_segment = true;
	reader->spans_files |= is_between_files(reader);
	reader->status.segments++;
	reader->status.segment_sequence = chunk->sequence;
	reader->status.segment_start = chunk->from_time;
	return NULL;
}

static struct error *read_end(struct trace_reader *reader, bool follows_on)
{
	TRY(segment_decoder_end(&reader->decoder, &reader->scanned->chunk,
				&reader->status.end_reason));
	reader->in_segment = follows_on;
	return follows_on ? NULL : queue_gap_before_chunk(reader);
}

static struct error *begin_events(struct trace_reader *reader)
{
	const struct chunk_header *header = &reader->scanned->chunk.header;
	bool more_follows = header->flags & CHUNK_CHECKPOINT_FOLLOWS;
	bool of_checkpoint = more_follows || header->kind == CHUNK_CHECKPOINT;
	if (of_checkpoint != reader->in_checkpoint)
		return error_create("a checkpoint is out of place");
	if (!of_checkpoint || reader->wants_checkpoint || reader->gives_every_checkpoint)
		TRY(segment_decoder_begin_events(&reader->decoder, reader->scanned));
	reader->in_checkpoint = more_follows;
	reader->status.whole_checkpoints += of_checkpoint && !more_follows;
	return NULL;
}

static struct error *use_chunk(struct trace_reader *reader, bool follows_on)
{
	const struct chunk_header *header = &reader->scanned->chunk.header;
	if (header->kind == CHUNK_SEGMENT)
		return begin_segment(reader, follows_on);

	TRY(check_times(reader, reader->header.time_resolution));
	switch (header->kind) {
	case CHUNK_DEFINITIONS:
		return segment_decoder_define(&reader->decoder, &reader->scanned->chunk);
	case CHUNK_CHECKPOINT:
	case CHUNK_EVENTS:
		return begin_events(reader);
	case CHUNK_END:
		return read_end(reader, follows_on);
	default:
		return header->flags & CHUNK_MUST_UNDERSTAND
			       ? error_from_errno(ENOTSUP, "chunk kind %u", header->kind)
			       : NULL;
	}
}

static struct error *advance(struct trace_reader *reader, bool follows_on)
{
	const struct chunk_header *header = &reader->scanned->chunk.header;
	struct trace_status *status = &reader->status;
	TRY(use_chunk(reader, follows_on));
	reader->end_reached = status->ended = header->kind == CHUNK_END;
	reader->next_sequence = header->sequence + !status->ended;
	reader->in_overlap = false;
	reader->in_damage &= !reader->in_segment; /* an end record does not resume reading */
	reader->intact_until = status->end_time = header->to_time;
	status->chunks++;
	return NULL;
}

/* Files may be joined with cat, but a stream cannot be put in order as a list of files can. */
static struct error *check_file_start(struct trace_reader *reader)
{
	const struct chunk_header *header = &reader->scanned->chunk.header;
	if (reader->status.segments && header->recording != (uint32_t)reader->header.recording_id)
		return error_create("%s holds different recordings: read them one at a time",
				    file_name(reader));
	if (header->sequence < reader->file_sequence)
		return error_create("%s joins the files of a recording out of order: give them to "
				    "reel as separate files",
				    file_name(reader));
	reader->file_sequence = header->sequence;
	return NULL;
}

/* Uses an intact chunk if it is the next one, or one at which reading can start again. */
static struct error *place_chunk(struct trace_reader *reader)
{
	const struct chunk_header *header = &reader->scanned->chunk.header;
	struct trace_status *status = &reader->status;
	if (reader->at_file_start)
		TRY(check_file_start(reader));
	if (status->segments && header->recording != (uint32_t)reader->header.recording_id) {
		note_damage(reader, "a chunk belongs to another recording");
		return NULL;
	}
	if (status->ended)
		note_damage(reader, "more follows the end record");

	if (header->sequence < reader->next_sequence) {
		if (!reader->in_overlap || header->to_time > status->end_time)
			note_damage(reader, "a chunk is out of order");
		else if (header->kind == CHUNK_END)
			status->ended = reader->end_reached;
		return NULL;
	}
	bool follows_on = reader->in_segment && header->sequence == reader->next_sequence;
	bool between_files = is_between_files(reader);
	status->missing_parts +=
		!follows_on && between_files && reader->end_reached && !reader->in_damage;
	if (!follows_on && (status->segments || header->kind != CHUNK_SEGMENT))
		note_damage(reader, between_files ? "the part of the recording before it is missing"
						  : "chunks are missing");
	if (follows_on || header->kind == CHUNK_SEGMENT ||
	    (header->kind == CHUNK_END && status->segments))
		return absorb(reader, advance(reader, follows_on));
	return NULL;
}

static struct error *finish_reading(struct trace_reader *reader)
{
	struct trace_status *status = &reader->status;
	/* The folder is as whole as the dump that the recorder would make of it now. */
	if (file_set_ends_in_live_part(&reader->scanner.files)) {
		status->ended = true;
		TRY(catalog_add_string(&reader->catalog, "the flight recorder's parts end here",
				       &status->end_reason));
	}
	if (reader->source && reader->source->goes_on) {
		status->ended = true;
		status->end_reason = 0;
	}
	const char *reason = catalog_string(&reader->catalog, status->end_reason);
	status->continues = status->ended && strcmp(reason, END_REASON_CONTINUES) == 0;
	if (status->continues && reader->spans_files)
		status->ended = false;
	reader->exhausted = true;
	return close_checkpoint(reader);
}

static struct error *read_chunk(struct trace_reader *reader)
{
	struct trace_status *status = &reader->status;
	TRY(chunk_scanner_next(&reader->scanner, &reader->scanned));
	status->bytes = reader->scanned->bytes_read;
	switch (reader->scanned->chunk.state) {
	case CHUNK_INTACT:
		TRY(place_chunk(reader));
		break;
	case CHUNK_SIGNATURE:
		reader->in_overlap = true;
		status->ended = false;
		break;
	case CHUNK_DAMAGED:
		note_damage(reader, reader->scanned->chunk.damage);
		break;
	case CHUNK_CUT:
		if (status->ended)
			note_damage(reader, "more follows the end record");
		break;
	case CHUNK_ABSENT:
		TRY(finish_reading(reader));
		break;
	}
	reader->at_file_start = reader->scanned->chunk.state == CHUNK_SIGNATURE;
	return NULL;
}

static struct error *read_first_header(struct trace_reader *reader)
{
	reader->status.format_version = FORMAT_VERSION;
	TRY(catalog_init(&reader->catalog));
	TRY(segment_decoder_init(&reader->decoder, &reader->catalog));

	while (!reader->status.segments && !reader->exhausted)
		TRY(read_chunk(reader));
	if (reader->status.segments)
		return trace_reader_set_plan(reader, READ_EVERYTHING);
	if (reader->status.damaged_places)
		return error_create("%s is damaged %s, and has no intact segment: copy it again",
				    file_name(reader), reader->status.first_damage);
	return error_create(
		"%s ends before its header, so it holds nothing: copy or record it again",
		file_name(reader));
}

static struct error *open_stream(int descriptor, const struct byte_source *source, const char *name,
				 struct trace_reader **reader)
{
	struct trace_reader *created AUTO(trace_reader_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	created->source = source;
	TRY(file_set_attach(&created->scanner.files, descriptor, source, name));
	TRY(read_first_header(created));
	*reader = TAKE(created);
	return NULL;
}

struct error *trace_reader_create(int descriptor, const char *name, struct trace_reader **reader)
{
	return open_stream(descriptor, NULL, name, reader);
}

struct error *trace_reader_follow(const struct byte_source *source, struct trace_reader **reader)
{
	return open_stream(-1, source, source->name, reader);
}

struct error *trace_reader_open(const char *const *paths, size_t count,
				struct trace_reader **reader)
{
	struct trace_reader *created AUTO(trace_reader_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	TRY(file_set_open(&created->scanner.files, paths, count));
	TRY(read_first_header(created));
	*reader = TAKE(created);
	return NULL;
}

void trace_reader_destroy(struct trace_reader *reader)
{
	if (!reader)
		return;
	chunk_scanner_deinit(&reader->scanner);
	segment_decoder_deinit(&reader->decoder);
	catalog_deinit(&reader->catalog);
	free(reader);
}

static struct error *next_in_chunk(struct trace_reader *reader, struct event_batch *batch)
{
	struct error *error = segment_decoder_next(&reader->decoder, &batch->events, &batch->count);
	bool blocks = reader->scanned->chunk.header.kind == CHUNK_CHECKPOINT;
	batch->checkpoint = batch->count && blocks;
	if (error) {
		reader->intact_until = reader->scanned->chunk.header.from_time;
		reader->status.whole_checkpoints -= blocks && !reader->in_checkpoint;
		reader->in_checkpoint |= blocks;
	}
	return absorb(reader, error);
}

struct error *trace_reader_set_plan(struct trace_reader *reader, struct reading_plan plan)
{
	/* A source may fork and let the child read on, which would have none of the threads. */
	plan.threads = reader->source ? 0 : plan.threads;
	reader->decoder.checks_outlines = plan.checks_outlines;
	TRY(chunk_scanner_set_plan(&reader->scanner, plan, reader->header.time_resolution));
	reader->status.blocks_from = reader->scanner.start.from_time;
	return NULL;
}

void trace_reader_give_every_checkpoint(struct trace_reader *reader)
{
	reader->gives_every_checkpoint = true;
}

struct error *trace_reader_next(struct trace_reader *reader, struct event_batch *batch)
{
	*batch = (struct event_batch){ 0 };
	while (!batch->count && !batch->restart && !batch->end) {
		if (reader->gap_due) {
			*batch = (struct event_batch){ .events = &reader->gap,
						       .count = 1,
						       .damage = true };
			reader->gap_due = false;
		} else if (reader->restart_due) {
			*batch = (struct event_batch){ .checkpoint = true,
						       .restart = true,
						       .redundant = !reader->wants_checkpoint };
			reader->restart_due = false;
		} else if (reader->decoder.has_events) {
			TRY(next_in_chunk(reader, batch));
		} else if (reader->exhausted) {
			batch->end = true;
		} else {
			TRY(read_chunk(reader));
		}
	}
	return NULL;
}

const struct trace_header *trace_reader_header(const struct trace_reader *reader)
{
	return &reader->header;
}

const struct trace_status *trace_reader_status(const struct trace_reader *reader)
{
	return &reader->status;
}

struct catalog *trace_reader_catalog(struct trace_reader *reader)
{
	return &reader->catalog;
}
