/*
 * Frames are looked up quickly only all at once, and a trace defines its frames as it goes. So the
 * trace is read twice: first for its frames, then to be written anew.
 */
#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/views/text/caveats.h"
#include "common/units.h"
#include "format/rewriter.h"

struct baking {
	const struct catalog *known; /* of the first reading, with locations */
	uint32_t modules_done;
	uint32_t frames_done;
	uint64_t frames_with_lines;
	struct map variables; /* the frames of scans' global roots, which have no lines to find */
};

static void baking_deinit(struct baking *baking)
{
	map_deinit(&baking->variables);
}

static struct error *note_variables(void *context, const struct event_batch *batch)
{
	struct baking *baking = context;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event->kind == EVENT_SCAN && event->scan_record == SCAN_ROOT &&
		    event->scan_variant == ROOT_GLOBAL && event->stack > STACK_CUT)
			TRY(map_set(&baking->variables,
				    catalog_stack(baking->known, event->stack)->frame, 0));
	}
	return NULL;
}

static struct error *copy_string(const struct catalog *from, struct catalog *to, uint32_t *id)
{
	return catalog_add_string(to, catalog_string(from, *id), id);
}

static struct error *copy_location(const struct catalog *from, struct catalog *to, uint32_t *id)
{
	if (!*id)
		return NULL;
	struct location location = *catalog_location(from, *id);
	TRY(copy_string(from, to, &location.function));
	TRY(copy_string(from, to, &location.file));
	TRY(copy_location(from, to, &location.inlined_into));
	return catalog_add(to, TABLE_LOCATIONS, &location, id);
}

/* Both readings number modules and frames alike. The second has more if the file has grown. */
static struct error *add_locations(void *context, struct catalog *catalog)
{
	struct baking *baking = context;
	const struct catalog *known = baking->known;
	for (; baking->modules_done <
	       MIN(catalog_count(catalog, TABLE_MODULES), catalog_count(known, TABLE_MODULES));
	     baking->modules_done++) {
		uint32_t source = catalog_module(known, baking->modules_done)->debug_source;
		TRY(copy_string(known, catalog, &source));
		catalog_module(catalog, baking->modules_done)->debug_source = source;
	}
	for (; baking->frames_done < catalog_count(catalog, TABLE_FRAMES); baking->frames_done++) {
		if (baking->frames_done >= catalog_count(known, TABLE_FRAMES))
			continue;
		const struct frame *found = catalog_frame(known, baking->frames_done);
		struct frame *frame = catalog_frame(catalog, baking->frames_done);
		if (frame->address != found->address || frame->module != found->module)
			return error_create("the trace changed while it was read: try again");
		uint32_t location = found->location;
		TRY(copy_location(known, catalog, &location));
		frame->location = location;
		baking->frames_with_lines += catalog_location(catalog, location)->line != 0;
	}
	return NULL;
}

static void announce(const struct baking *baking, const struct trace_status *status,
		     const char *name)
{
	uint64_t frames = baking->frames_done - 1 - baking->variables.count;
	text_line(stderr, "reel: wrote %s, with lines for %s of %s%s", name,
		  format_count(baking->frames_with_lines).text,
		  format_counted(frames, "frame").text,
		  baking->frames_with_lines < frames ? "; 'reel info' says what is missing" : "");
	if (!trace_is_whole(status))
		text_line(stderr, "reel: the trace is %s, and so is the new one",
			  status->damaged_places ? "damaged" : "cut short");
}

static struct error *run(struct invocation *invocation)
{
	struct playback *playback = invocation->analysis->playback;
	struct trace_sink sink;
	TRY(output_open_trace(&invocation->output, "symbolize", &sink));
	struct baking baking CLEANUP(baking_deinit) = { .known = playback->catalog };
	TRY(playback_add_consumer(playback, note_variables, &baking));
	TRY(playback_run(playback));
	TRY(debuginfo_resolve_all(playback->symbols.debuginfo));
	warnings_announce(&playback->symbols.warnings, WARNING_REMARK);

	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(playback_read_again(playback, &reader));

	TRY(trace_rewrite(reader, (struct trace_amender){ add_locations, &baking }, sink));
	TRY(output_finish(&invocation->output));
	announce(&baking, trace_reader_status(reader), invocation->output.name);
	return NULL;
}

const struct command symbolize_command = {
	.name = "symbolize",
	.summary = "a copy of the trace with files, lines and inlined frames in it",
	.examples = "  reel symbolize trace.reel -o for-the-bug-report.reel\n"
		    "  reel symbolize trace.reel --debug-dir build -o baked.reel\n",
	.options = TAKES_SYMBOLS,
	.reads_twice = true,
	.run = run,
};
