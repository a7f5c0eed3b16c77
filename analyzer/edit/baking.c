#include "analyzer/edit/baking.h"

#include "analyzer/symbols/copies.h"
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

/* Both readings number modules and frames alike. The second has more if the file has grown. */
static struct error *add_locations(void *context, struct catalog *catalog)
{
	struct baking *baking = context;
	const struct catalog *known = baking->known;
	for (; baking->modules_done <
	       MIN(catalog_count(catalog, TABLE_MODULES), catalog_count(known, TABLE_MODULES));
	     baking->modules_done++) {
		uint32_t source = catalog_module(known, baking->modules_done)->debug_source;
		TRY(copy_string(catalog, known, &source));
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
		TRY(copy_location(catalog, known, &location));
		frame->location = location;
		baking->frames_with_lines += catalog_location(catalog, location)->line != 0;
	}
	return NULL;
}

struct error *bake_trace(struct playback *playback, struct trace_sink sink, struct baked *baked)
{
	struct baking baking CLEANUP(baking_deinit) = { .known = playback->catalog };
	TRY(playback_add_consumer(playback, note_variables, &baking));
	TRY(playback_run(playback));
	TRY(debuginfo_resolve_all(playback->symbols.debuginfo));

	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(playback_read_again(playback, &reader));
	TRY(trace_rewrite(reader, (struct trace_amender){ add_locations, &baking }, sink));
	*baked = (struct baked){ baking.frames_done - 1 - baking.variables.count,
				 baking.frames_with_lines, *trace_reader_status(reader) };
	return NULL;
}
