#include <errno.h>

#include "analyzer/commands/command.h"
#include "analyzer/edit/redaction.h"
#include "analyzer/emit/text.h"
#include "analyzer/emit/trace_output.h"
#include "analyzer/playback/playback.h"
#include "common/units.h"
#include "format/live_blocks.h"

#define FLUSH_PERIOD (10 * SECOND)

struct cut {
	struct playback *playback;
	struct trace_writer *writer;
	bool redacts;
	struct redaction redaction;
	struct live_blocks live;
	/* Events go only into `live` until one lies in the window; then this checkpoint is written.
	 */
	bool checkpoint_due;
	uint64_t checkpoint_time;
	uint64_t flush_time;
	uint64_t events;
	uint64_t blocks;
	bool damaged;
};

static void cut_deinit(struct cut *cut)
{
	trace_writer_destroy(cut->writer);
	redaction_deinit(&cut->redaction);
	live_blocks_deinit(&cut->live);
}

static struct error *cut_init(struct cut *cut, struct playback *playback, struct trace_sink sink)
{
	*cut = (struct cut){
		.playback = playback,
		.redacts = option_given(playback->options, OPTION_REDACT),
		.checkpoint_time = MAX(playback->options->from, playback->status->start_time),
	};
	cut->checkpoint_due = cut->checkpoint_time > 0;
	live_blocks_init(&cut->live, playback->catalog, playback->header->sample_interval);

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

static struct error *redact(struct cut *cut, struct event *event)
{
	return cut->redacts ? redact_event(&cut->redaction, event) : NULL;
}

static struct error *put_due_checkpoint(struct cut *cut)
{
	if (!cut->checkpoint_due)
		return NULL;
	cut->checkpoint_due = false;
	event_vector blocks CLEANUP(vector_deinit) = { 0 };
	TRY(live_blocks_list(&cut->live, &blocks));
	VECTOR_FOR_EACH(block, &blocks)
		TRY(redact(cut, block));
	cut->blocks += blocks.count;
	TRY(trace_writer_checkpoint(cut->writer, cut->checkpoint_time, blocks.items, blocks.count));
	return NULL;
}

static bool is_kernel_memory(const struct event *event)
{
	return event_is_memory(event) && space_source(event_space(event)) == SOURCE_KMEM;
}

/*
 * Another task can free a selected one's kernel block, or show that it was freed by getting its
 * address. Either becomes a free by no one.
 */
static struct event as_anonymous_free(const struct event *event)
{
	return (struct event){
		.time = event->time,
		.kind = event->kind | 1,
		.flags = event->flags & EVENT_LATE,
		.block = { event->block.address,
			   event_space(event) == SPACE_PAGE ? event->block.size : 0 },
	};
}

static struct error *copy_event(struct cut *cut, struct event event, bool of_checkpoint)
{
	const struct playback *playback = cut->playback;
	bool selected = playback_selects(playback, playback_image(playback, &event));
	if (!selected && is_kernel_memory(&event))
		event = as_anonymous_free(&event);
	else if (!selected && event_concerns_all(&event))
		event.thread = 0;
	else if (!selected)
		return NULL;

	if (cut->checkpoint_due && event.kind == EVENT_NOTE && event.time <= cut->checkpoint_time) {
		TRY(redact(cut, &event));
		return trace_writer_repeat_note(cut->writer, &event);
	}
	if (of_checkpoint || event.time < playback->options->from)
		return live_blocks_apply(&cut->live, &event);

	TRY(put_due_checkpoint(cut));
	if (playback->options->pids.ids.count && is_kernel_memory(&event)) {
		uint64_t removals = cut->live.removals;
		TRY(live_blocks_apply(&cut->live, &event));
		if (!selected && cut->live.removals == removals)
			return NULL;
	}
	/* As in a recording, a segment ends at a flush, and damage costs at most the rest of one.
	 */
	if (event.time - cut->flush_time >= FLUSH_PERIOD) {
		cut->flush_time = event.time;
		TRY(trace_writer_flush(cut->writer, 0));
	}
	cut->events += event.kind != EVENT_NOTE;
	TRY(redact(cut, &event));
	return trace_writer_add(cut->writer, &event, 1);
}

/* The new trace is cut short if the old one stops before the window does. */
static bool stops_early(const struct playback *playback)
{
	return !playback->status->ended && playback->options->to > playback->status->end_time;
}

static struct error *finish(struct cut *cut)
{
	const struct playback *playback = cut->playback;
	TRY(put_due_checkpoint(cut));
	if (stops_early(playback))
		return trace_writer_flush(cut->writer, playback_end(playback));
	if (playback->options->to < playback->status->end_time || !playback->status->ended)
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
		live_blocks_deinit(&cut->live);
		cut->checkpoint_due = true;
		cut->checkpoint_time = MAX(playback->options->from, playback->status->end_time);
	}
	if (batch->damage && batch->events->time > playback->options->from) {
		cut->damaged = true;
		TRY(put_due_checkpoint(cut));
		return trace_writer_skip(cut->writer, batch->events->span.from,
					 batch->events->time);
	}
	for (size_t index = 0; index < batch->count; index++)
		TRY(copy_event(cut, batch->events[index], batch->checkpoint));
	return batch->end ? finish(cut) : NULL;
}

static void announce(const struct cut *cut, const char *name)
{
	const struct playback *playback = cut->playback;
	text_line(stderr, "reel: wrote %s: %s event%s from %s to %s, and %s earlier live block%s",
		  name, format_count(cut->events).text, plural(cut->events),
		  format_duration(playback_start(playback)).text,
		  format_duration(playback_end(playback)).text, format_count(cut->blocks).text,
		  plural(cut->blocks));
	if (cut->damaged || stops_early(playback))
		text_line(stderr, "reel: %s is %s, and so is the new trace", playback->name,
			  cut->damaged ? "damaged" : "cut short");
	else if (playback->status->damaged_places)
		text_line(stderr, "reel: %s is damaged (%s); the new trace has what is intact",
			  playback->name, playback->status->first_damage);
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	TRY(trace_output_check(options->output, "cut"));
	struct playback *playback AUTO(playback_destroy) = NULL;
	TRY(playback_create(options, options->files.items[0], &playback));
	struct output output CLEANUP(output_deinit) = { 0 };
	TRY(output_init_private(&output, options->output));
	struct cut cut CLEANUP(cut_deinit) = { 0 };
	TRY(cut_init(&cut, playback, trace_output_sink(&output)));
	TRY(playback_add_consumer(playback, (struct consumer){ consume, &cut }));
	TRY(playback_run(playback));
	TRY(output_finish(&output));
	announce(&cut, output.name);
	return NULL;
}

const struct command cut_command = {
	.name = "cut",
	.summary = "a smaller trace: a span of time, some processes, or one fit for sharing",
	.examples = "  reel cut trace.reel --from 10min --to 11min -o spike.reel\n"
		    "  reel cut trace.reel --pid 4121 --redact -o for-the-bug-report.reel\n",
	.options = TAKES_WINDOW | TAKES(REDACT),
	.run = run,
};
