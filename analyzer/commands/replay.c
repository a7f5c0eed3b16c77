#include <errno.h>
#include <inttypes.h>

#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/models/amount.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/symbols/allocators.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/event_output.h"
#include "analyzer/views/text/stack_output.h"
#include "common/clock.h"
#include "common/map.h"

enum { STACK_INDENT = 8 };

struct replay {
	const struct options *options;
	struct playback *playback;
	kind_set kinds; /* that --event lets through */
	struct output *output;
	struct map holders; /* by space and owner: where the block that holds --address starts */
	bool matched; /* some event was written */
	uint64_t first_event_time;
	uint64_t first_wall_time;
};

static void replay_deinit(struct replay *replay)
{
	map_deinit(&replay->holders);
}

/* A free has no size, so it is matched by the start of the block that holds the address. */
static struct error *touches_address(struct replay *replay, const struct event *event,
				     bool *touches)
{
	*touches = false;
	if (!event_is_memory(event))
		return NULL;
	enum space space = event_space(event);
	uint64_t owner =
		space_source(space) == SOURCE_KMEM ? 0 : playback_image(replay->playback, event);
	uint64_t key = owner * SPACE_COUNT + space;
	const struct map_entry *holder = map_find(&replay->holders, key);
	bool at_holder = holder && holder->value == event->block.address;
	if (at_holder)
		map_remove(&replay->holders, key);

	*touches = replay->options->address - event->block.address < MAX(event->block.size, 1) ||
		   (at_holder && !event_allocates(event));
	if (*touches && event_allocates(event) && !spaces[space].has_ranges)
		return map_set(&replay->holders, key, event->block.address);
	return NULL;
}

static bool passes_filters(const struct replay *replay, const struct event *event)
{
	const struct options *options = replay->options;
	if (!event_name(event) || !playback_includes(replay->playback, event))
		return false;
	if (options->events && !(replay->kinds >> event->kind & 1))
		return false;
	if (option_given(options, OPTION_SPACE) && event_space(event) != options->space)
		return false;
	return playback_selects_thread(replay->playback, event);
}

static void wait_until_due(struct replay *replay, uint64_t time)
{
	uint64_t now = clock_read(CLOCK_MONOTONIC);
	if (!replay->first_wall_time) {
		replay->first_event_time = time;
		replay->first_wall_time = now;
	}
	uint64_t delay =
		round_unsigned((double)(time - replay->first_event_time) / replay->options->speed);
	uint64_t due = replay->first_wall_time + MIN(delay, INT64_MAX);
	if (due <= now || fflush(replay->output->file) != 0)
		return;
	struct timespec moment = { (time_t)(due / SECOND), (long)(due % SECOND) };
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL) == EINTR)
		continue;
}

static struct error *write_event(struct replay *replay, const struct event *event, bool checkpoint)
{
	struct symbols *symbols = &replay->playback->symbols;
	bool with_stack =
		option_given(replay->options, OPTION_STACKS) && event_has(event, HAS_STACK);
	uint32_t call = CALL_EMPTY;
	if (with_stack) {
		TRY(symbols_request(symbols, event->stack));
		TRY(symbols_resolve(symbols));
		call = symbols_call_of(symbols, event->stack);
		if (event_is_memory(event))
			call = allocator_caller(symbols, call, event_space(event));
	}

	FILE *file = replay->output->file;
	if (!option_given(replay->options, OPTION_JSON)) {
		event_write_text(replay->playback, event, file);
		fputs(checkpoint ? ", from a checkpoint\n" : "\n", file);
		if (with_stack)
			stack_write_text(replay->output, symbols, call, STACK_INDENT);
		return NULL;
	}
	struct json json = json_begin_line(file);
	event_write_json(replay->playback, event, &json);
	if (checkpoint)
		json_bool(&json, "checkpoint", true);
	if (with_stack)
		stack_write_json(&json, symbols, call);
	else if (event_has(event, HAS_STACK) && catalog_stack(symbols->catalog, event->stack)->cut)
		json_bool(&json, "stack_cut", true);
	json_end_object(&json);
	return NULL;
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct replay *replay = context;
	bool by_address = option_given(replay->options, OPTION_ADDRESS);
	/* A checkpoint holds no events, but one of its blocks may be the one asked for. */
	if (batch->checkpoint && !by_address)
		return NULL;
	for (size_t index = 0; index < batch->count && !replay->playback->stopped; index++) {
		const struct event *event = &batch->events[index];
		bool wanted = true;
		if (by_address)
			TRY(touches_address(replay, event, &wanted));
		if (!wanted || !passes_filters(replay, event))
			continue;
		if (option_given(replay->options, OPTION_SPEED) && !batch->checkpoint)
			wait_until_due(replay, event->time);
		TRY(write_event(replay, event, batch->checkpoint));
		replay->matched = true;
		replay->playback->stopped = ferror(replay->output->file);
	}
	return NULL;
}

/* Fails if the trace was not recorded with any of the kinds that --event asks for. */
static struct error *choose_kinds(struct replay *replay)
{
	const struct playback *playback = replay->playback;
	unsigned sources = 0;
	for (unsigned index = 0; listed_kind(index); index++) {
		if (!(replay->options->events >> index & 1))
			continue;
		replay->kinds |= kinds_named(listed_kind(index)->name);
		sources |= listed_kind(index)->source;
	}
	if (!sources || sources == SOURCE_ALL || sources & playback->header->sources)
		return NULL;
	return playback_require(playback, 1U << __builtin_ctz(sources));
}

static kind_set outside_kinds(const struct replay *replay)
{
	kind_set kinds = option_given(replay->options, OPTION_ADDRESS) ? kinds_with(IS_MEMORY) : 0;
	if (!replay->options->events || replay->kinds & KIND(EVENT_WAIT))
		kinds |= kinds_with(IS_WAIT);
	return kinds;
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct playback *playback = invocation->analysis->playback;
	if (option_given(options, OPTION_SPACE))
		TRY(playback_require(playback, space_source(options->space)));

	struct replay replay CLEANUP(replay_deinit) = { .options = options,
							.playback = playback,
							.output = &invocation->output };
	TRY(choose_kinds(&replay));

	TRY(output_open(replay.output));

	/* Even piped, the events may end up on the terminal that would show the progress bar. */
	playback->quiet = replay.output->file == stdout;
	TRY(playback_add_window_consumer(playback, consume, &replay, outside_kinds(&replay)));
	TRY(playback_run(playback));
	if (playback->stopped)
		return output_finish(replay.output);
	TRY(output_finish(replay.output));
	if (!replay.matched)
		text_line(stderr, "reel: no event in %s matches", playback->name);
	return coverage_announce(playback);
}

const struct command replay_command = {
	.name = "replay",
	.summary = "every event, in order",
	.examples = "  reel replay trace.reel --from 2s --to 2.1s\n"
		    "  reel replay trace.reel --address 0x55d0c1a2b2a0 --stacks\n"
		    "  reel replay trace.reel --event fork,exec,exit --speed 1\n",
	.options = TAKES_WINDOW | TAKES_SYMBOLS | TAKES(SPACE) | TAKES(JSON) | TAKES(EVENT) |
		   TAKES(TID) | TAKES(ADDRESS) | TAKES(STACKS) | TAKES(SPEED),
	.run = run,
};
