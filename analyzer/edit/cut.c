#include "analyzer/edit/cut.h"

#include <errno.h>

#include "common/units.h"

#define FLUSH_PERIOD (10 * SECOND)

/* Closer checkpoints would add more to the file than they take from a window's time. */
enum { INDEX_STEP = 1 << 19, EVENTS_PER_INDEXED_BLOCK = 16 };

static struct error *redact(struct cut *cut, struct event *event)
{
	return cut->redacts ? redact_event(&cut->redaction, event) : NULL;
}

static struct error *put_checkpoint(struct cut *cut, uint64_t time)
{
	cut->since_checkpoint = 0;
	event_vector blocks CLEANUP(vector_deinit) = { 0 };
	TRY(checkpointer_list(&cut->live, &blocks));
	VECTOR_FOR_EACH(block, &blocks)
		TRY(redact(cut, block));
	return trace_writer_checkpoint(cut->writer, time, blocks.items, blocks.count);
}

static uint64_t count_live_blocks(const struct cut *cut)
{
	uint64_t count = 0;
	for (enum space space = 0; space < SPACE_COUNT; space++)
		count += live_count_blocks(&cut->live.spaces[space]);
	return count;
}

static struct error *put_due_checkpoint(struct cut *cut)
{
	if (!cut->checkpoint_due)
		return NULL;
	cut->checkpoint_due = false;
	cut->blocks += count_live_blocks(cut);
	return put_checkpoint(cut, cut->checkpoint_time);
}

static struct error *extend_index(struct cut *cut, const struct event *event)
{
	bool is_due = event_is_memory(event) && ++cut->since_checkpoint % INDEX_STEP == 0 &&
		      cut->since_checkpoint / EVENTS_PER_INDEXED_BLOCK >= count_live_blocks(cut);
	cut->index_checkpoints += is_due;
	return is_due ? put_checkpoint(cut, event->time) : NULL;
}

static bool is_kernel_memory(const struct event *event)
{
	return event_is_memory(event) && space_source(event_space(event)) == SOURCE_KMEM;
}

/*
 * Another task can free a selected one's kernel block, or show that it was freed by getting its
 * address. Either event is kept as a free without a thread.
 */
static struct event as_anonymous_free(const struct event *event)
{
	return (struct event){
		.time = event->time,
		.kind = spaces[event_space(event)].free,
		.flags = event->flags & EVENT_LATE,
		.block = { .address = event->block.address,
			   .size = spaces[event_space(event)].has_ranges ? event->block.size : 0 },
	};
}

/* With --command, the exec of another program must stay, or the blocks before it would leak. */
static bool ends_selected_image(const struct playback *playback, const struct event *event)
{
	if (event->kind != EVENT_EXEC || !playback->selection.command)
		return false;
	uint32_t image = playback_image(playback, event);
	uint32_t pid = catalog_image(playback->catalog, image)->pid;
	while (image && --image) {
		if (catalog_image(playback->catalog, image)->pid == pid)
			return playback_selects(playback, image);
	}
	return false;
}

/* A scan's records may come within the window although its moment lies before it. */
static bool is_of_earlier_scan(struct cut *cut, const struct event *event)
{
	if (event->kind != EVENT_SCAN || event->scan_record == SCAN_REFUSAL)
		return false;
	if (event->scan_record == SCAN_BEGIN)
		cut->is_scan_earlier = scan_moment(event) < cut->playback->selection.from;
	return cut->is_scan_earlier;
}

static struct error *copy_event(struct cut *cut, struct event event, bool of_checkpoint)
{
	const struct playback *playback = cut->playback;
	bool selected = playback_selects(playback, playback_image(playback, &event));
	if (is_of_earlier_scan(cut, &event))
		return NULL;
	if (!selected && is_kernel_memory(&event))
		event = as_anonymous_free(&event);
	else if (!selected && event_concerns_all(&event))
		event.thread = 0;
	else if (!selected && !ends_selected_image(playback, &event))
		return NULL;

	if (cut->checkpoint_due && event.kind == EVENT_NOTE && event.time <= cut->checkpoint_time) {
		TRY(redact(cut, &event));
		return trace_writer_repeat_note(cut->writer, &event);
	}
	if (of_checkpoint || event.time < playback->selection.from)
		return checkpointer_apply(&cut->live, &event, 1);

	TRY(put_due_checkpoint(cut));
	if (cut->indexes)
		TRY(extend_index(cut, &event));
	bool is_of_any_task =
		selection_is_of_some(&playback->selection) && is_kernel_memory(&event);
	uint64_t changes = cut->live.changes;
	if (cut->indexes || is_of_any_task)
		TRY(checkpointer_apply(&cut->live, &event, 1));
	if (is_of_any_task && !selected && cut->live.changes == changes)
		return NULL;
	/* A segment can end only at a flush, and damage costs the rest of a segment. */
	if (event.time - cut->flush_time >= FLUSH_PERIOD) {
		cut->flush_time = event.time;
		TRY(trace_writer_flush(cut->writer, 0));
	}
	cut->events += event_kinds[event.kind].name != NULL;
	TRY(redact(cut, &event));
	return trace_writer_add(cut->writer, &event, 1);
}

static struct error *finish(struct cut *cut)
{
	const struct playback *playback = cut->playback;
	TRY(put_due_checkpoint(cut));
	if (playback_stops_early(playback))
		return trace_writer_flush(cut->writer, playback_end(playback));
	if (playback->selection.to < playback->status->end_time || !playback->status->ended)
		return trace_writer_finish(cut->writer, playback_end(playback), "reel cut --to");

	uint32_t reason = playback->status->end_reason;
	if (cut->redacts)
		TRY(redact_message(&cut->redaction, &reason));
	return trace_writer_finish(
		cut->writer, playback_end(playback),
		catalog_string(cut->redacts ? &cut->redaction.catalog : playback->catalog, reason));
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct cut *cut = context;
	const struct playback *playback = cut->playback;
	if (cut->redacts)
		TRY(redaction_catch_up(&cut->redaction));
	if (batch->restart) {
		for (enum space space = 0; space < SPACE_COUNT; space++)
			TRY(live_restart(&cut->live.spaces[space], playback->status->end_time));
		cut->checkpoint_due = true;
		cut->checkpoint_time = MAX(playback->selection.from, playback->status->end_time);
	}
	if (batch->damage && batch->events->time > playback->selection.from) {
		cut->damaged = true;
		TRY(put_due_checkpoint(cut));
		TRY(checkpointer_apply(&cut->live, batch->events, 1));
		return trace_writer_skip(cut->writer, batch->events->span.from,
					 batch->events->time);
	}
	for (size_t index = 0; index < batch->count; index++)
		TRY(copy_event(cut, batch->events[index], batch->checkpoint));
	return batch->end ? finish(cut) : NULL;
}

struct error *cut_init(struct cut *cut, struct playback *playback, unsigned features,
		       struct trace_sink sink)
{
	*cut = (struct cut){
		.playback = playback,
		.redacts = features & CUT_REDACTS,
		.indexes = features & CUT_INDEXES,
		.checkpoint_time = playback_earliest(playback),
	};
	cut->checkpoint_due = cut->checkpoint_time > 0;
	checkpointer_init(&cut->live, playback->catalog, playback->header->sample_interval);

	TRY(playback_add_consumer(playback, consume, cut));
	uint64_t random[2];
	if (getentropy(random, sizeof(random)) != 0)
		return error_from_errno(errno, "cannot get random numbers");
	struct trace_header header = *playback->header;
	header.recording_id = random[0];
	if (cut->redacts)
		TRY(redaction_init(&cut->redaction, playback->catalog, &header, random[1]));
	return trace_writer_create(&header,
				   cut->redacts ? &cut->redaction.catalog : playback->catalog, sink,
				   &cut->writer);
}

void cut_deinit(struct cut *cut)
{
	trace_writer_destroy(cut->writer);
	redaction_deinit(&cut->redaction);
	checkpointer_deinit(&cut->live);
}
