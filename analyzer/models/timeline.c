#include "analyzer/models/timeline.h"

#include "analyzer/models/scan_coverage.h"

/* The length is not known beforehand, so points are merged whenever there are too many. */
enum { WORKING_POINTS = 4000, COARSENING = 10, STEP_OPTION_MAX_POINTS = 1000000 };

static void define_series(struct timeline *timeline, int id, const char *key, const char *title,
			  enum series_unit unit)
{
	timeline->series[id] =
		(struct series){ .key = key, .title = title, .unit = unit, .shown = true };
}

static bool wants(const struct timeline *timeline, enum cost cost)
{
	return timeline->query.cost == COST_COUNT ? cost != COST_TEMPORARY
						  : cost == timeline->query.cost;
}

static bool wants_level(const struct timeline *timeline)
{
	return wants(timeline, COST_LEAKED) || wants(timeline, COST_PEAK) ||
	       wants(timeline, COST_GROWING) || wants(timeline, COST_LOST);
}

static struct error *define_memory(struct timeline *timeline, struct analysis *analysis)
{
	static const char *const titles[] = { [SPACE_HEAP] = "live heap",
					      [SPACE_MMAP] = "live mappings",
					      [SPACE_SLAB] = "live slab",
					      [SPACE_PAGE] = "live pages" };
	/* A census has no allocations, and series of zeros would deny its heap. */
	bool has_events = !playback_is_census(timeline->playback);
	if (has_events && wants_level(timeline))
		define_series(timeline, SERIES_LIVE, "live_bytes", titles[analysis->space],
			      SERIES_BYTES);
	if (timeline->query.cost == COST_LOST)
		define_series(timeline, SERIES_LOST, "lost_bytes", "lost", SERIES_BYTES);
	if (has_events && wants(timeline, COST_ALLOCATED))
		define_series(timeline, SERIES_ALLOCATED, "allocated_bytes_per_second", "allocated",
			      SERIES_BYTES_PER_SECOND);
	if (has_events && wants(timeline, COST_ALLOCATIONS))
		define_series(timeline, SERIES_ALLOCATIONS, "allocations_per_second", "allocations",
			      SERIES_PER_SECOND);
	if (has_events && wants(timeline, COST_TEMPORARY))
		define_series(timeline, SERIES_TEMPORARY, "temporary_per_second",
			      "temporary allocations", SERIES_PER_SECOND);
	TRY(analysis_want(analysis,
			  wants(timeline, COST_TEMPORARY) ? COST_TEMPORARY : COST_ALLOCATED));
	timeline->heap = analysis->heap;
	timeline->estimated = timeline->heap->sample_interval;
	return NULL;
}

static struct error *define_counters(struct timeline *timeline)
{
	struct catalog *catalog = timeline->playback->catalog;
	const struct counter_names *counters = &timeline->playback->counters;
	timer_track_init(&timeline->timer, timeline->playback);
	for (unsigned index = 0; index < counters->count; index++) {
		const char *name = counters->names[index];
		if (index == counters->wall_time)
			continue;
		bool is_time = counter_is_time(name);
		char key[128];
		uint32_t id;
		snprintf(key, sizeof(key), "%.100s_%s", name, is_time ? "cpus" : "per_second");
		TRY(catalog_add_string(catalog, key, &id));
		define_series(timeline, SERIES_FIRST_COUNTER + (int)index,
			      catalog_string(catalog, id), name,
			      is_time ? SERIES_CPUS : SERIES_PER_SECOND);
	}
	return NULL;
}

static struct error *define_all_series(struct timeline *timeline, struct analysis *analysis)
{
	const struct playback *playback = timeline->playback;
	enum space space = analysis->space;
	unsigned wanted = space_source(space) | SOURCE_CPU | SOURCE_OFF_CPU | SOURCE_COUNTERS;
	if (timeline->query.cost != COST_COUNT) {
		wanted = analysis_source(analysis, timeline->query.cost);
		TRY(playback_require(playback, wanted));
	}
	if (analysis->query.space != SPACE_COUNT)
		TRY(playback_require(playback, space_source(space)));
	timeline->sources = wanted & playback->header->sources;

	if (timeline->sources & space_source(space))
		TRY(define_memory(timeline, analysis));
	if (wants_level(timeline))
		define_series(timeline, SERIES_RSS, "rss_bytes", "RSS", SERIES_BYTES);
	if (timeline->sources & SOURCE_CPU && cpu_period_is_time(playback))
		define_series(timeline, SERIES_CPU, "cpus", "CPU", SERIES_CPUS);
	else if (timeline->sources & SOURCE_CPU)
		define_series(timeline, SERIES_CPU, "cpu_events_per_second",
			      catalog_string(playback->catalog, playback->header->cpu_event),
			      SERIES_PER_SECOND);
	if (timeline->sources & SOURCE_OFF_CPU) {
		define_series(timeline, SERIES_BLOCKED, "blocked_threads", "blocked",
			      SERIES_THREADS);
		define_series(timeline, SERIES_RUN_QUEUE, "run_queue_threads", "run queue",
			      SERIES_THREADS);
	}
	/* The timer's counters are the whole target's, and cannot be split by process. */
	if (timeline->sources & SOURCE_COUNTERS && !selection_is_of_some(&playback->selection))
		TRY(define_counters(timeline));
	return NULL;
}

/* The shown series and then `unseen`, or NULL after those. */
static struct series *next_series(struct timeline *timeline, struct series *series)
{
	if (series == &timeline->unseen)
		return NULL;
	for (series = series ? series + 1 : timeline->series;
	     series < timeline->series + SERIES_COUNT; series++) {
		if (series->shown)
			return series;
	}
	return &timeline->unseen;
}

void timeline_destroy(struct timeline *timeline)
{
	if (!timeline)
		return;
	for (int id = 0; id < SERIES_COUNT; id++)
		vector_deinit(&timeline->series[id].values);
	vector_deinit(&timeline->unseen.values);
	warnings_deinit(&timeline->warnings);

	map_deinit(&timeline->rss_by_pid);
	map_deinit(&timeline->exited_images);
	free(timeline);
}

/* Until the end, a rate's values are sums. */
static void combine(struct series *series, size_t point, double value)
{
	if (!series->shown || isnan(value))
		return;
	double *stored = &series->values.items[point];
	*stored = series->unit == SERIES_BYTES || isnan(*stored) ? fmax(*stored, value)
								 : *stored + value;
}

/* Merges each run of `factor` points. The last of the `points` that remain takes all the rest. */
static void merge_points(struct timeline *timeline, uint64_t factor, size_t points)
{
	for (struct series *series = NULL; (series = next_series(timeline, series));) {
		for (size_t point = 1; point < series->values.count; point++) {
			double value = series->values.items[point];
			series->values.items[point] = NAN;
			combine(series, MIN(point / factor, points - 1), value);
		}
		series->values.count = points;
	}
	timeline->points = points;
	timeline->step *= factor;
}

static double value_before_events(const struct timeline *timeline, const struct series *series)
{
	if (series == &timeline->series[SERIES_LIVE])
		return (double)timeline->live_bytes;
	if (series == &timeline->series[SERIES_RSS])
		return timeline->rss;
	bool timed =
		series != &timeline->unseen && series >= &timeline->series[SERIES_FIRST_COUNTER];
	return timed ? NAN : 0;
}

static size_t point_at(const struct timeline *timeline, uint64_t time)
{
	return (MAX(time, timeline->start) - timeline->start) / timeline->step;
}

/* Makes the point that holds `time` the last one. */
static struct error *advance(struct timeline *timeline, uint64_t time)
{
	bool fixed = timeline->query.step;
	if (fixed && point_at(timeline, time) >= STEP_OPTION_MAX_POINTS)
		return error_create("--step %s makes more than %s points: give a longer one, or "
				    "--from and --to",
				    format_duration(timeline->step).text,
				    format_count(STEP_OPTION_MAX_POINTS).text);
	while (!fixed && point_at(timeline, time) >= WORKING_POINTS)
		merge_points(timeline, COARSENING, howmany(timeline->points, COARSENING));

	timeline->points = MAX(timeline->points, point_at(timeline, time) + 1);
	for (struct series *series = NULL; (series = next_series(timeline, series));) {
		while (series->values.count < timeline->points)
			TRY(VECTOR_PUSH(&series->values, value_before_events(timeline, series)));
	}
	return NULL;
}

static struct error *set_rss(struct timeline *timeline, const struct event *event)
{
	const struct playback *playback = timeline->playback;
	uint32_t image = playback_image(playback, event);
	uint32_t pid = catalog_image(playback->catalog, image)->pid;
	const struct map_entry *before = map_find(&timeline->rss_by_pid, pid);
	/* A size that was read just before an exit can be written after it. */
	if (!playback_selects(playback, image) || map_find(&timeline->exited_images, image))
		return NULL;
	if (event->kind == EVENT_EXIT)
		TRY(map_set(&timeline->exited_images, image, 0));
	if (event->kind == EVENT_EXIT && !before)
		return NULL;
	uint64_t bytes = event->kind == EVENT_RSS ? event->rss.bytes : 0;
	timeline->rss =
		fmax(timeline->rss, 0) + (double)bytes - (before ? (double)before->value : 0);
	if (event->kind == EVENT_RSS)
		return map_set(&timeline->rss_by_pid, pid, bytes);
	map_remove(&timeline->rss_by_pid, pid);
	return NULL;
}

/* Shares out what a sample or a snapshot stands for among the points that its span covers. */
static void spread(struct timeline *timeline, struct series *series, uint64_t since, uint64_t until,
		   double added)
{
	if (since == until && until >= timeline->start)
		combine(series, MIN(point_at(timeline, until), timeline->points - 1), added);
	for (size_t point = point_at(timeline, since);
	     point < timeline->points && timeline_time(timeline, point) < until; point++) {
		uint64_t from = MAX(timeline_time(timeline, point), since);
		uint64_t to =
			point + 1 < timeline->points ? timeline_time(timeline, point + 1) : until;
		to = MIN(to, until);
		if (to > from)
			combine(series, point,
				added * (double)(to - from) / (double)(until - since));
	}
}

static void follow_timer(struct timeline *timeline, const struct event *event, bool included)
{
	for (unsigned counter = 0; counter < timeline->playback->counters.count; counter++) {
		uint64_t since;
		struct counter_reading added;
		if (!timer_track_step(&timeline->timer, event, counter, &since, &added) ||
		    !included)
			continue;
		struct series *series = &timeline->series[SERIES_FIRST_COUNTER + counter];
		spread(timeline, series, since, event->time, reading_scaled(added));
		series->measured_from = series->measured_to ? series->measured_from : since;
		series->measured_to = event->time;
	}
}

static struct error *follow_event(struct timeline *timeline, const struct event *event)
{
	bool included = playback_includes(timeline->playback, event) && timeline->points;
	if (event->kind == EVENT_RSS || event->kind == EVENT_EXIT) {
		TRY(set_rss(timeline, event));
		if (included)
			combine(&timeline->series[SERIES_RSS], timeline->points - 1, timeline->rss);
	} else if (event->kind == EVENT_CPU_SAMPLE && included) {
		struct series *cpu = &timeline->series[SERIES_CPU];
		uint64_t span =
			cpu->unit == SERIES_CPUS ? MIN(event->sample.period, event->time) : 0;
		spread(timeline, cpu, event->time - span, event->time,
		       (double)event->sample.period);
	} else if (event->kind == EVENT_WAIT && included) {
		int id = event->wait_state == WAIT_RUNNABLE ? SERIES_RUN_QUEUE : SERIES_BLOCKED;
		spread(timeline, &timeline->series[id], MAX(event->wait.from, timeline->start),
		       MAX(wait_end(event), timeline->start), (double)wait_time(event));
	} else if (event->kind == EVENT_COUNTERS && event->counters.phase == COUNTERS_TIMER) {
		follow_timer(timeline, event, included);
	} else if (event_is_loss(event) && included && event->sources & timeline->sources) {
		for (size_t point = point_at(timeline, event->span.from); point < timeline->points;
		     point++)
			combine(&timeline->unseen, point, 1);
	}
	return NULL;
}

static void observe_heap(struct timeline *timeline)
{
	struct heap *heap = timeline->heap;
	if (timeline->points) {
		size_t last = timeline->points - 1;
		combine(&timeline->series[SERIES_LIVE], last, (double)heap->recent_high);
		combine(&timeline->series[SERIES_ALLOCATED], last,
			(double)(heap->allocated.bytes - timeline->allocated.bytes));
		combine(&timeline->series[SERIES_ALLOCATIONS], last,
			heap->allocated.blocks - timeline->allocated.blocks);
		combine(&timeline->series[SERIES_TEMPORARY], last,
			heap->temporary.blocks - timeline->temporary);
	}
	heap->recent_high = 0;
	timeline->live_bytes = heap->live_bytes;
	timeline->allocated = heap->allocated;
	timeline->temporary = heap->temporary.blocks;
}

/* Keeps a batch within the last point, or before the window while there is no point yet. */
static struct error *begin_slice(void *context, uint64_t time, uint64_t *last_time)
{
	struct timeline *timeline = context;
	*last_time = timeline->start - 1;
	if (time < timeline->start)
		return NULL;
	TRY(advance(timeline, time));
	*last_time = timeline_time(timeline, timeline->points - 1);
	*last_time += MIN(timeline->step - 1, UINT64_MAX - *last_time);
	return NULL;
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct timeline *timeline = context;
	if (batch->end)
		return advance(timeline, playback_end(timeline->playback));
	for (size_t index = 0; index < batch->count; index++) {
		if (!event_is_memory(&batch->events[index]))
			TRY(follow_event(timeline, &batch->events[index]));
	}
	if (timeline->heap)
		observe_heap(timeline);
	return NULL;
}

/* A level goes on from where it was, and a counter's rate takes the snapshot before. */
static kind_set outside_kinds(const struct timeline *timeline)
{
	kind_set kinds = wants_level(timeline) ? KIND(EVENT_RSS) : 0;
	kinds |= wants_level(timeline) && timeline->heap ? HEAP_PAST_KINDS : 0;
	kinds |= timeline->sources & SOURCE_OFF_CPU ? kinds_with(IS_WAIT) : 0;
	return kinds | (timeline->sources & SOURCE_COUNTERS ? KIND(EVENT_COUNTERS) : 0);
}

struct error *timeline_create(struct analysis *analysis, struct timeline_query query,
			      struct timeline **timeline)
{
	struct playback *playback = analysis->playback;
	struct timeline *created AUTO(timeline_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	*created = (struct timeline){
		.playback = playback,
		.query = query,
		.start = playback_earliest(playback),
		.step = query.step ?: MAX(playback->header->time_resolution, MICROSECOND),
		.unseen = { .unit = SERIES_BYTES, .shown = true },
		.rss = NAN,
	};
	TRY(define_all_series(created, analysis));
	TRY(playback_add_window_consumer(playback, consume, created, outside_kinds(created)));
	playback->slicer = (struct slicer){ begin_slice, created };
	*timeline = TAKE(created);
	return NULL;
}

static uint64_t next_round_factor(uint64_t factor)
{
	uint64_t decade = 1;
	while (decade * 10 <= factor)
		decade *= 10;
	return factor == 2 * decade ? 5 * decade : 2 * factor;
}

static void finish_series(const struct timeline *timeline, struct series *series, uint64_t end)
{
	series->highest = NAN;
	for (size_t point = 0; point < timeline->points; point++) {
		double *value = &series->values.items[point];
		uint64_t from = MAX(timeline_time(timeline, point), series->measured_from);
		uint64_t to =
			point + 1 < timeline->points ? timeline_time(timeline, point + 1) : end;
		to = MIN(to, series->measured_to ?: to);
		if (series->unit != SERIES_BYTES)
			*value = *value * (unit_is_share_of_time(series->unit) ? 1 : SECOND) /
				 (double)(to > from ? to - from : timeline->step);
		if (!isnan(*value) && !(*value <= series->highest)) {
			series->highest = *value;
			series->highest_point = point;
		}
	}
	series->shown = !isnan(series->highest);
}

/* A point has what each process's latest scan had found by the point's end. */
static struct error *fill_lost(struct timeline *timeline)
{
	const struct scans *scans = &timeline->heap->scans;
	struct map lost_of_image CLEANUP(map_deinit) = { 0 };
	scan_list made CLEANUP(vector_deinit) = { 0 };
	double *values = timeline->series[SERIES_LOST].values.items;
	double total = NAN;
	size_t point = 0;
	VECTOR_FOR_EACH(scan, &scans->list) {
		if (scan->is_refusal)
			continue;
		while (point < MIN(point_at(timeline, scan->moment), timeline->points - 1))
			values[point++] = total;
		struct map_entry *lost;
		TRY(map_insert(&lost_of_image, scan->image, &lost));
		total = fmax(total, 0) - (double)lost->value;
		lost->value = excess(
			sum_of_lost(scan->totals).bytes,
			scan->flags & SCAN_INHERITED ? sum_of_lost(scan->unrecorded).bytes : 0);
		total += (double)lost->value;
		if (scan == scans_latest(scans, scan->image))
			TRY(VECTOR_PUSH(&made, scan));
	}
	while (point < timeline->points)
		values[point++] = total;
	return made.count ? scans_warn_of_flags(timeline->playback, &made, &timeline->warnings)
			  : scans_error_of_none(scans);
}

struct error *timeline_finish(struct timeline *timeline, size_t max_points, bool round_step)
{
	const struct playback *playback = timeline->playback;
	uint64_t end = MAX(playback_end(playback), timeline->start);
	uint64_t steps = (end - timeline->start) / timeline->step;
	uint64_t factor = 1;
	while (!timeline->query.step && steps > factor * max_points)
		factor = round_step ? next_round_factor(factor) : factor + 1;

	/* A sliver at the end would have a wild rate, so it joins the point before it. */
	double points = (double)(end - timeline->start) / (double)timeline->step / (double)factor;
	merge_points(timeline, factor, MAX(MIN((size_t)ceil(points - 0.5), timeline->points), 1));
	if (timeline->series[SERIES_LOST].shown)
		TRY(fill_lost(timeline));
	for (struct series *series = NULL; (series = next_series(timeline, series));)
		finish_series(timeline, series, end);

	if (timeline->heap)
		TRY(heap_warn_of_unseen(timeline->heap, &timeline->warnings, &(bool){ false }));
	TRY(coverage_assess(playback, timeline->sources, timeline->series[SERIES_LIVE].shown,
			    &timeline->coverage, &timeline->warnings));
	if (timeline->estimated)
		TRY(warnings_add(
			&timeline->warnings, WARNING_REMARK,
			"memory figures other than RSS are estimates from one allocation per %s",
			format_size(playback->header->sample_interval).text));
	return NULL;
}
