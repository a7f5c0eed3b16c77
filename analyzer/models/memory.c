/* Follows the events, and keeps each process's usage as of its latest reading or RSS event. */
#include "analyzer/models/memory_process.h"

/* Without readings, what is live is added up again after so long, or when the RSS has moved. */
#define REFRESH_INTERVAL SECOND

/* A survey visits every block, so on average there is one visit for so many allocations. */
enum { ALLOCATIONS_PER_VISIT = 30 };

static bool has_selected_parent(const struct playback *playback, const struct image *image)
{
	const id_list *pids = &playback->selection.pids;
	return !pids->count || id_list_has(pids, image->parent_pid);
}

static struct error *find_process(struct memory_model *model, uint32_t id,
				  struct memory_process **process)
{
	TRY(VECTOR_EXTEND(&model->processes, (size_t)id + 1));
	if ((*process = model->processes.items[id]))
		return NULL;
	TRY_ALLOCATE(*process, 1);
	model->processes.items[id] = *process;

	const struct playback *playback = model->playback;
	const struct image *image = catalog_image(playback->catalog, id);
	(*process)->image = id;
	(*process)->has_past = image->origin != IMAGE_EXEC;
	(*process)->predates =
		(image->origin == IMAGE_ATTACHED && !model->has_attached_exit) ||
		image->start_time < playback_earliest(playback) ||
		(image->origin == IMAGE_FORK && !has_selected_parent(playback, image));
	return NULL;
}

/* Leaves what the reports need. */
static void drop_working_state(struct memory_process *process)
{
	vector_deinit(&process->arriving);
	map_deinit(&process->marks);
	vector_deinit(&process->large_blocks);
	vector_deinit(&process->reading.extents);
	map_deinit(&process->reading.held);
	vector_deinit(&process->old_regions);
	intern_table_deinit(&process->fall.mappings);
	intern_table_deinit(&process->fall.pins);
	process->has_ended = true;
}

/* Takes up to *amount from a part. */
static void take_from(uint64_t *part, uint64_t *amount)
{
	uint64_t taken = MIN(*part, *amount);
	*part -= taken;
	*amount -= taken;
}

/*
 * Brings a reading up to a later RSS event. As far as the live bytes have moved the same way, the
 * difference is the heap's. Growth beyond that is unknown, and a fall comes off the likeliest part.
 */
static void apply_drift(const struct memory_process *process, uint64_t live, struct usage *usage,
			uint64_t *heap)
{
	const struct reading *reading = &process->reading;
	uint64_t growth = excess(process->rss_anonymous, reading->anonymous);
	uint64_t fall = excess(reading->anonymous, process->rss_anonymous);
	uint64_t *private = &usage->proportional[PART_UNKNOWN];
	*private = excess(*private + growth, fall);
	usage->time = process->rss_time;

	uint64_t of_heap = MIN(growth, excess(live, reading->live));
	*heap += of_heap;
	usage->parts[PART_UNKNOWN] += growth - of_heap;

	uint64_t freed = MIN(*heap, MIN(fall, excess(reading->live, live)));
	*heap -= freed;
	fall -= freed;
	take_from(&usage->parts[PART_ANONYMOUS], &fall);
	take_from(&usage->parts[PART_UNKNOWN], &fall);
	take_from(heap, &fall);
	take_from(&usage->parts[PART_STACKS], &fall);
}

static bool has_drifted(const struct memory_process *process)
{
	uint64_t read = process->reading.anonymous;
	uint64_t now = process->rss_anonymous;
	return now && differs_noticeably(read, now);
}

/* The heap that was resident when the recording first saw the process, and held no known block. */
static uint64_t old_heap(const struct memory_process *process)
{
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(region, &process->old_regions)
		bytes = capped_sum(bytes, region->is_heap ? region->heap : 0);
	return excess(bytes, process->old_known);
}

static struct usage usage_by_reading(const struct memory_process *process, uint64_t live)
{
	struct usage usage = process->reading.usage;
	uint64_t heap = process->reading.heap;
	if (has_drifted(process))
		apply_drift(process, live, &usage, &heap);
	usage.parts[PART_HEAP_LIVE] = MIN(live, heap);
	/* Known blocks take the place of the old ones first, so turnover adds no overhead. */
	uint64_t old = MIN(old_heap(process), excess(heap, live));
	usage.parts[PART_UNKNOWN] += old;
	usage.parts[PART_HEAP_OVERHEAD] = excess(heap, live) - old;
	return usage;
}

/* An RSS event does not tell files from shared memory, nor either from Reel's own buffers. */
static struct usage usage_by_rss(const struct memory_process *process, uint64_t live)
{
	struct usage usage = { .is_known = true, .time = process->rss_time };
	uint64_t anonymous = process->rss_anonymous ?: process->rss;
	usage.parts[PART_HEAP_LIVE] = MIN(live, anonymous);
	usage.parts[PART_UNKNOWN] = process->rss - usage.parts[PART_HEAP_LIVE];
	usage.proportional[PART_UNKNOWN] = excess(process->rss, process->inherited);
	return usage;
}

static struct error *keep_as_start(struct memory_process *process)
{
	const struct intern_table *mappings = &process->reading.mappings;
	process->start = process->usage;
	process->start_mappings.count = 0;
	for (uint32_t id = 0; id < mappings->count; id++)
		TRY(VECTOR_PUSH(&process->start_mappings,
				*(const struct stack_share *)intern_table_row(mappings, id)));
	return NULL;
}

static struct error *update_usage(const struct memory_model *model, struct memory_process *process,
				  uint64_t live, uint64_t time)
{
	process->usage = process->reading.usage.is_known ? usage_by_reading(process, live)
							 : usage_by_rss(process, live);
	uint64_t read = process->reading.anonymous;
	uint64_t now =
		process->usage.is_divided && has_drifted(process) ? process->rss_anonymous : read;
	process->reading.grounds.drift = MAX(read, now) - MIN(read, now);
	/* Without one allocation, nothing says that the heap's regions hold free chunks. */
	const struct heap_owner *owner = process_heap(model, process);
	uint64_t *parts = process->usage.parts;
	if (!owner || !owner->first_site) {
		parts[PART_UNKNOWN] += parts[PART_HEAP_OVERHEAD];
		parts[PART_HEAP_OVERHEAD] = 0;
	}
	/* Parts can only be compared with parts, so the first reading replaces a bare RSS. */
	bool is_start = time <= model->playback->selection.from || !process->start.is_known ||
			process->start.is_divided != process->usage.is_divided;
	return process->predates && is_start ? keep_as_start(process) : NULL;
}

static struct error *follow_rss(const struct memory_model *model, struct memory_process *process,
				const struct event *event)
{
	TRY(process_watch_fall(model, process, event->time));
	uint64_t before = process->rss;
	process->rss = MIN(event->rss.bytes, MEMORY_LIMIT);
	process->rss_anonymous = MIN(event->rss.anonymous, MEMORY_LIMIT);
	process->rss_time = event->time;
	if (!before &&
	    catalog_image(model->playback->catalog, process->image)->origin == IMAGE_FORK)
		process->inherited = process->rss;

	const struct usage *usage = &process->usage;
	if (usage->is_divided && !has_drifted(process) &&
	    usage->time == process->reading.usage.time)
		return NULL;
	uint64_t counted = usage->parts[PART_HEAP_LIVE] + usage->parts[PART_UNKNOWN];
	if (usage->is_known && !usage->is_divided && event->time - usage->time < REFRESH_INTERVAL &&
	    !differs_noticeably(counted, process->rss))
		return NULL;
	return update_usage(model, process, process_weigh_blocks(model, process), event->time);
}

static struct error *finish_reading(struct memory_model *model, struct memory_process *process,
				    const struct event *end)
{
	const struct reading *reading = &process->reading;
	uint64_t heap_before = reading->heap;
	TRY(process_watch_fall(model, process, end->time));
	TRY(thread_creators_update(&model->creators, model->playback->catalog));
	TRY(process_take_reading(model, process, end));
	/*
	 * Old memory that known blocks have filled stays known. That cannot be told from an
	 * estimate, nor while the heap grows, since a reading is then a little behind the blocks.
	 */
	if (!model->heap->sample_interval &&
	    reading->heap < heap_before + noticeable_in(heap_before))
		process->old_known +=
			excess(old_heap(process), excess(reading->heap, reading->live));
	process->rss_anonymous = 0;
	TRY(update_usage(model, process, process->reading.live, end->time));
	/* A program may free its pins as it shuts down, so they are found now if that is cheap. */
	return model->wants_pins && process->reading.is_surveyed ? process_find_pins(model, process)
								 : NULL;
}

static struct error *follow_region(struct memory_model *model, struct memory_process *process,
				   const struct event *event)
{
	if (event->region_kind == REGION_BEGIN) {
		process->is_arriving = true;
		process->is_put_off = false;
		process->arriving.count = 0;
		process->arriving_threads = MIN(event->region.size, UINT32_MAX);
		return NULL;
	}
	if (!process->is_arriving)
		return NULL;
	if (event->region_kind == REGION_END) {
		process->is_arriving = false;
		if (event->region.size != process->arriving.count)
			return NULL;
		/* Few blocks are known at a process's first reading, which tells its past. */
		uint64_t blocks_from = model->playback->status->blocks_from;
		process->is_put_off = blocks_from && event->time <= blocks_from &&
				      (!process->has_past || process->reading.usage.is_known);
		process->put_off_end = *event;
		return process->is_put_off ? NULL : finish_reading(model, process, event);
	}
	uint64_t start = event->region.address;
	struct resident_region region = {
		.start = start,
		.end = start + MIN(event->region.size, UINT64_MAX - start),
		.resident = event->region.resident_kib * KIB,
		.proportional = event->region.proportional_kib * KIB,
		.kind = event->region_kind,
	};
	return VECTOR_PUSH(&process->arriving, region);
}

static struct error *other_event(void *context, const struct event *event)
{
	struct memory_model *model = context;
	if (event->kind != EVENT_REGION && event->kind != EVENT_RSS && event->kind != EVENT_MAP)
		return NULL;
	uint32_t image = playback_image(model->playback, event);
	if (!image || !playback_selects(model->playback, image))
		return NULL;
	struct memory_process *process;
	TRY(find_process(model, image, &process));
	if (process->has_ended || process_mappings(model, process)->state != OWNER_RUNNING)
		return NULL;
	if (event->kind == EVENT_REGION)
		return follow_region(model, process, event);
	if (event->kind == EVENT_RSS)
		return follow_rss(model, process, event);
	process_unmark(process, event->block.address, event->block.size);
	return NULL;
}

static struct error *block_began(void *context, struct heap_owner *owner, uint64_t address)
{
	struct memory_model *model = context;
	struct memory_process *process;
	TRY(find_process(model, owner->live.id, &process));
	if (process->has_ended)
		return NULL;
	process->survey_credit +=
		model->heap->sample_interval ? 1 : WATCHED_STRIDE / ALLOCATIONS_PER_VISIT;
	return process_mark_block(process, address);
}

static struct error *owner_ends(void *context, struct heap_owner *owner, uint64_t time)
{
	struct memory_model *model = context;
	uint32_t image = owner->live.id;
	struct memory_process *process =
		image < model->processes.count ? model->processes.items[image] : NULL;
	if (!process || process->has_ended)
		return NULL;
	if (process->usage.is_known) {
		bool still_runs = process_mappings(model, process)->state == OWNER_RUNNING;
		model->has_attached_exit |=
			!still_runs && time >= model->playback->selection.from &&
			catalog_image(model->playback->catalog, image)->origin == IMAGE_ATTACHED;
		if (still_runs)
			TRY(update_usage(model, process, process_weigh_blocks(model, process),
					 time));
		else
			TRY(process_undo_shutdown(model, process, time));
		if (model->wants_pins && (still_runs || !process->reading.is_surveyed))
			TRY(process_find_pins(model, process));
		/* A scan that came after a shutdown does not fit the figures from before it. */
		if (still_runs || !process->fall.goes_on)
			process_apply_scan(model, process);
	}
	drop_working_state(process);
	return NULL;
}

static struct error *restart(void *context)
{
	VECTOR_FOR_EACH(process, &((struct memory_model *)context)->processes) {
		if (*process)
			(*process)->is_arriving = false;
	}
	return NULL;
}

/* Sets the latest reading and RSS event against the blocks that are live at the window's start. */
static struct error *take_start(struct memory_model *model, struct memory_process *process)
{
	uint64_t anonymous = process->rss_anonymous;
	if (process->is_put_off)
		TRY(finish_reading(model, process, &process->put_off_end));
	if (process->is_put_off && process->rss_time > process->put_off_end.time)
		process->rss_anonymous = anonymous;
	if (!process->usage.is_known || process_mappings(model, process)->state != OWNER_RUNNING)
		return NULL;
	return update_usage(model, process, process_weigh_blocks(model, process),
			    model->playback->selection.from);
}

static struct error *window_opens(void *context)
{
	struct memory_model *model = context;
	VECTOR_FOR_EACH(process, &model->processes) {
		if (*process && !(*process)->has_ended)
			TRY(take_start(model, *process));
	}
	return NULL;
}

struct error *memory_model_create(struct analysis *analysis, struct memory_model **model)
{
	static const struct heap_watcher watcher = { other_event, block_began, owner_ends, restart,
						     window_opens };

	/* This cost takes the heap model and none of its features. */
	bool has_heap = analysis->space == SPACE_HEAP && analysis_offers(analysis, COST_ALLOCATED);
	if (has_heap)
		TRY(analysis_want(analysis, COST_ALLOCATED));
	TRY_ALLOCATE(*model, 1);
	(*model)->playback = analysis->playback;
	analysis->playback->outside_kinds |= HEAP_PAST_KINDS;
	if (has_heap) {
		(*model)->heap = analysis->heap;
		analysis->heap->watcher = &watcher;
		analysis->heap->watcher_context = *model;
	}
	return NULL;
}

void memory_model_want_pins(struct memory_model *model)
{
	model->wants_pins = true;
}

void memory_model_destroy(struct memory_model *model)
{
	if (!model)
		return;
	VECTOR_FOR_EACH(slot, &model->processes) {
		struct memory_process *process AUTO_FREE = *slot;
		if (!process)
			continue;
		drop_working_state(process);
		intern_table_deinit(&process->reading.mappings);
		intern_table_deinit(&process->pins);
		vector_deinit(&process->start_mappings);
	}
	vector_deinit(&model->processes);
	map_deinit(&model->creators.frames);
	free(model);
}
