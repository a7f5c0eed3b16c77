#include "format/rewriter.h"

#include "common/hash.h"

struct rewriter {
	struct trace_writer *writer;
	const struct trace_status *status;
	uint64_t chunks; /* that the reader had used at the last batch, and its time then */
	uint64_t time;
	bool skipped; /* the new trace shows damage */

	/* The writer takes a checkpoint in one piece. */
	bool collecting;
	bool needed; /* reading starts or resumes at it */
	uint64_t earlier_checkpoints;
	uint64_t checkpoint_time;
	VECTOR(struct event) blocks;
};

static void rewriter_deinit(struct rewriter *rewriter)
{
	trace_writer_destroy(rewriter->writer);
	vector_deinit(&rewriter->blocks);
}

static bool checkpoint_is_whole(const struct rewriter *rewriter)
{
	return rewriter->status->whole_checkpoints > rewriter->earlier_checkpoints;
}

/* A damaged checkpoint is copied only if reading starts at it. A gap then follows it. */
static struct error *put_checkpoint(struct rewriter *rewriter)
{
	bool keep = rewriter->collecting && (rewriter->needed || checkpoint_is_whole(rewriter));
	rewriter->collecting = false;
	if (!keep)
		return NULL;
	return trace_writer_checkpoint(rewriter->writer, rewriter->checkpoint_time,
				       rewriter->blocks.items, rewriter->blocks.count);
}

static struct error *collect(struct rewriter *rewriter, const struct event_batch *batch)
{
	for (size_t index = 0; index < batch->count; index++) {
		if (batch->checkpoint)
			TRY(VECTOR_PUSH(&rewriter->blocks, batch->events[index]));
		else
			TRY(trace_writer_repeat_note(rewriter->writer, &batch->events[index]));
	}
	return NULL;
}

static struct error *finish(struct rewriter *rewriter, const char *reason)
{
	const struct trace_status *status = rewriter->status;
	if (status->damaged_places && !rewriter->skipped)
		TRY(trace_writer_skip(rewriter->writer, status->end_time, status->end_time));
	return status->ended ? trace_writer_finish(rewriter->writer, status->end_time, reason)
			     : trace_writer_flush(rewriter->writer, status->end_time);
}

static struct error *copy_batch(struct rewriter *rewriter, const struct event_batch *batch)
{
	if (rewriter->collecting && batch->count && !batch->damage &&
	    (batch->checkpoint ||
	     (batch->events[0].kind == EVENT_NOTE && !checkpoint_is_whole(rewriter))))
		return collect(rewriter, batch);
	TRY(put_checkpoint(rewriter));

	if (batch->restart) {
		rewriter->collecting = true;
		rewriter->needed = !batch->redundant;
		rewriter->earlier_checkpoints = rewriter->status->whole_checkpoints;
		rewriter->checkpoint_time = rewriter->status->end_time;
		rewriter->blocks.count = 0;
		return NULL;
	}
	if (batch->damage) {
		rewriter->skipped = true;
		rewriter->time = 0;
		return trace_writer_skip(rewriter->writer, batch->events->span.from,
					 batch->events->time);
	}
	if (rewriter->chunks != rewriter->status->chunks && rewriter->time)
		TRY(trace_writer_flush(rewriter->writer, rewriter->time));
	rewriter->chunks = rewriter->status->chunks;
	rewriter->time = rewriter->status->end_time;
	return trace_writer_add(rewriter->writer, batch->events, batch->count);
}

struct error *trace_rewrite(struct trace_reader *reader, struct trace_amender amender,
			    struct trace_sink sink)
{
	struct rewriter rewriter CLEANUP(rewriter_deinit) = { .status =
								      trace_reader_status(reader) };
	struct catalog *catalog = trace_reader_catalog(reader);
	/* The copy numbers its chunks anew, so it must not pass for a part of the original. */
	struct trace_header header = *trace_reader_header(reader);
	header.recording_id = hash_integer(header.recording_id + 1) + rewriter.status->start_time;
	TRY(trace_writer_create(&header, catalog, sink, &rewriter.writer));

	trace_reader_give_every_checkpoint(reader);
	for (struct event_batch batch = { 0 }; !batch.end;) {
		TRY(trace_reader_next(reader, &batch));
		TRY(amender.amend(amender.context, catalog));
		TRY(copy_batch(&rewriter, &batch));
	}
	return finish(&rewriter, catalog_string(catalog, rewriter.status->end_reason));
}
