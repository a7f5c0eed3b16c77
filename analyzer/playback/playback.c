#include "analyzer/playback/playback.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/playback/plan.h"
#include "analyzer/playback/progress.h"
#include "analyzer/playback/spool.h"
#include "analyzer/playback/whereabouts.h"
#include "common/units.h"
#include "format/file_set.h"

static struct error *check_repeatable(const char *const *paths, size_t count)
{
	for (const char *const *path = paths; path < paths + count; path++) {
		struct stat status;
		bool piped = strcmp(*path, "-") == 0;
		if (piped || (stat(*path, &status) == 0 && !S_ISREG(status.st_mode) &&
			      !S_ISDIR(status.st_mode)))
			return error_create(
				"%s cannot be read twice: save it as a file, or pipe all "
				"the files in, in order, with cat",
				piped ? "standard input" : *path);
	}
	return NULL;
}

static struct error *open_input(struct playback *playback, bool repeatable)
{
	const char *path = playback->paths[0];
	if (playback->path_count > 1 || path_is_folder(path)) {
		playback->name = playback->path_count > 1 ? "the recording" : path;
		playback->descriptor = -1;
		if (repeatable)
			TRY(check_repeatable(playback->paths, playback->path_count));
		return trace_reader_open(playback->paths, playback->path_count, &playback->reader);
	}

	bool piped = strcmp(path, "-") == 0;
	playback->name = playback->name ?: piped ? "standard input" : path;
	playback->descriptor =
		piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	if (playback->descriptor < 0)
		return explain_absence(errno, playback->name);
	if (isatty(playback->descriptor))
		return error_create("%s is a terminal: name a trace file, or pipe one in",
				    playback->name);
	if (repeatable)
		TRY(spool_unless_seekable(&playback->descriptor, playback->name));
	return trace_reader_create(playback->descriptor, playback->name, &playback->reader);
}

static struct error *open_source(struct playback *playback, const struct byte_source *source)
{
	playback->name = source->name;
	playback->descriptor = -1;
	return trace_reader_follow(source, &playback->reader);
}

struct error *playback_create(const struct playback_input *input, struct playback **playback)
{
	struct playback *created AUTO(playback_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	*created = (struct playback){ .selection = input->selection,
				      .name = input->name,
				      .paths = input->paths,
				      .path_count = input->path_count };
	INTERN_TABLE_INIT(&created->incidents, struct incident, lost);
	TRY(input->source ? open_source(created, input->source)
			  : open_input(created, input->read_twice));
	created->catalog = trace_reader_catalog(created->reader);
	created->header = trace_reader_header(created->reader);
	created->status = trace_reader_status(created->reader);
	TRY(counter_names_init(&created->counters, created->catalog, created->header));
	TRY(symbols_init(&created->symbols, created->catalog, created->header, input->lookup));
	*playback = TAKE(created);
	return NULL;
}

struct error *playback_read_again(const struct playback *playback, struct trace_reader **reader)
{
	if (playback->descriptor < 0)
		return trace_reader_open(playback->paths, playback->path_count, reader);
	if (lseek(playback->descriptor, 0, SEEK_SET) != 0)
		return error_from_errno(errno, "cannot read %s again", playback->name);
	return trace_reader_create(playback->descriptor, playback->name, reader);
}

void playback_destroy(struct playback *playback)
{
	if (!playback)
		return;
	symbols_deinit(&playback->symbols);
	intern_table_deinit(&playback->incidents);
	vector_deinit(&playback->consumers);
	map_deinit(&playback->exited);
	wait_window_deinit(&playback->waits);
	trace_reader_destroy(playback->reader);
	close_if_open(&playback->descriptor);
	free(playback);
}

struct error *playback_require(const struct playback *playback, unsigned sources)
{
	static const char *const lacks[] = {
		[SOURCE_HEAP] = "heap events: record with --heap",
		[SOURCE_KMEM] = "kernel allocations: record with --kmem",
		[SOURCE_CPU] = "CPU samples: record with --cpu",
		[SOURCE_COUNTERS] = "counters: record with --count or --counters",
		[SOURCE_OFF_CPU] = "off-CPU time: record with --off-cpu",
	};
	unsigned missing = sources & ~playback->header->sources;
	if (!missing)
		return NULL;
	return error_create("%s has no %s", playback->name, lacks[missing & -missing]);
}

struct error *playback_add_window_consumer(struct playback *playback, batch_consumer *consume,
					   void *context, kind_set outside_kinds)
{
	playback->outside_kinds |= outside_kinds;
	return VECTOR_PUSH(&playback->consumers, (struct consumer){ consume, context });
}

/* A path, or a command's first word, has the name if it is that or ends in it. */
static bool has_name(const char *text, size_t length, const char *name)
{
	size_t start = length - MIN(length, strlen(name));
	return length >= strlen(name) && memcmp(text + start, name, length - start) == 0 &&
	       (!start || text[start - 1] == '/');
}

static bool runs_command(const struct catalog *catalog, const struct image *image, const char *name)
{
	const char *executable = catalog_string(catalog, image->executable);
	const char *command = catalog_string(catalog, image->command);
	return has_name(executable, strlen(executable), name) ||
	       has_name(command, strcspn(command, " "), name);
}

bool playback_selects(const struct playback *playback, uint32_t image)
{
	const struct selection *selection = &playback->selection;
	if (LIKELY(!selection_is_of_some(selection)))
		return true;
	const struct image *row = catalog_image(playback->catalog, image);
	return image && (!selection->pids.count || id_list_has(&selection->pids, row->pid)) &&
	       (!selection->command || runs_command(playback->catalog, row, selection->command));
}

bool playback_has_survivors(const struct playback *playback)
{
	for (uint32_t id = 1; id < catalog_count(playback->catalog, TABLE_IMAGES); id++) {
		const struct image *image = catalog_image(playback->catalog, id);
		if (image->start_time <= playback->selection.to && playback_selects(playback, id) &&
		    !map_find(&playback->exited, image->pid))
			return true;
	}
	return false;
}

static bool concerns_selection(const struct playback *playback, const struct event *event)
{
	return event_concerns_all(event) ||
	       playback_selects(playback, playback_image(playback, event));
}

bool playback_includes(const struct playback *playback, const struct event *event)
{
	return event->time >= playback->selection.from && concerns_selection(playback, event);
}

uint64_t playback_end(const struct playback *playback)
{
	return MIN(playback->selection.to, playback->status->end_time);
}

uint64_t playback_start(const struct playback *playback)
{
	return MIN(playback_earliest(playback), playback_end(playback));
}

static struct error *note_incident(struct playback *playback, const struct event *event)
{
	if (!concerns_selection(playback, event))
		return NULL;
	struct incident incident = {
		.kind = event->kind,
		.sources = event->sources,
		.label = event->label,
		.before_window =
			event->kind != EVENT_NOTE && event->time < playback->selection.from,
		.gap_from = event->kind == EVENT_GAP ? event->span.from : 0,
		.gap_to = event->kind == EVENT_GAP ? event->time : 0,
	};
	uint32_t id;
	TRY(intern_table_add(&playback->incidents, &incident, &id));
	struct incident *stored = intern_table_row(&playback->incidents, id);
	stored->lost += event->kind == EVENT_LOSS ? event->span.count : 0;
	return NULL;
}

static struct error *note_lifecycle(struct playback *playback, const struct event *event)
{
	uint32_t pid = catalog_image(playback->catalog, playback_image(playback, event))->pid;
	if (event->kind == EVENT_EXIT && event->exit.known && event->exit.status == SIGKILL &&
	    playback_includes(playback, event))
		playback->last_kill = *event;
	if (event->kind == EVENT_EXIT)
		return map_set(&playback->exited, pid, 0);
	if (!(event->flags & EVENT_LATE))
		map_remove(&playback->exited, pid);
	return NULL;
}

static struct error *deliver(struct playback *playback, const struct event_batch *batch)
{
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (UNLIKELY(event_has(event, IS_INCIDENT | IS_LIFECYCLE)))
			TRY(event_has(event, IS_INCIDENT) ? note_incident(playback, event)
							  : note_lifecycle(playback, event));
	}
	VECTOR_FOR_EACH(consumer, &playback->consumers)
		TRY(consumer->consume(consumer->context, batch));
	return NULL;
}

static struct error *deliver_in_slices(struct playback *playback, struct event_batch rest)
{
	while (rest.count) {
		uint64_t last_time = UINT64_MAX;
		if (playback->slicer.begin)
			TRY(playback->slicer.begin(playback->slicer.context, rest.events->time,
						   &last_time));
		struct event_batch slice = rest;
		if (rest.count > 1 && rest.events[rest.count - 1].time > last_time) {
			for (slice.count = 1; rest.events[slice.count].time <= last_time;)
				slice.count++;
		}
		TRY(deliver(playback, &slice));
		rest.events += slice.count;
		rest.count -= slice.count;
	}
	return NULL;
}

/* Whether an event after the window tells of something within it. */
static bool reaches_back(struct playback *playback, const struct event *event)
{
	uint64_t to = playback->selection.to;
	if (event->kind == EVENT_WAIT)
		return wait_end(event) <= to;
	if (event->kind != EVENT_SCAN)
		return event_has(event, IS_INCIDENT) &&
		       (!event_is_loss(event) || event->span.from <= to);
	if (event->scan_record == SCAN_BEGIN)
		playback->is_scan_later = scan_moment(event) > to;
	return !playback->is_scan_later && event->scan_record != SCAN_REFUSAL;
}

static struct error *deliver_window(struct playback *playback, const struct event_batch *batch)
{
	uint64_t to = playback->selection.to;
	if (batch->checkpoint)
		return playback->status->end_time <= to ? deliver(playback, batch) : NULL;

	struct event_batch within = *batch;
	while (within.count && within.events[within.count - 1].time > to)
		within.count--;
	TRY(deliver_in_slices(playback, within));
	for (size_t index = within.count; index < batch->count; index++) {
		struct event event = batch->events[index];
		if (!reaches_back(playback, &event))
			continue;
		event.time = to;
		TRY(deliver_in_slices(
			playback,
			(struct event_batch){ .events = &event,
					      .count = 1,
					      .damage = batch->damage && event.span.from < to }));
	}
	return NULL;
}

static struct error *deliver_open_waits(struct playback *playback)
{
	struct event_batch batch;
	TRY(wait_window_finish(&playback->waits, playback_earliest(playback),
			       playback->selection.to, playback->status->end_time, &batch));
	return deliver_window(playback, &batch);
}

static bool has_process(const struct catalog *catalog, uint32_t pid)
{
	for (uint32_t image = 1; image < catalog_count(catalog, TABLE_IMAGES); image++) {
		if (catalog_image(catalog, image)->pid == pid)
			return true;
	}
	return false;
}

static bool has_thread(const struct catalog *catalog, uint32_t tid)
{
	for (uint32_t thread = 1; thread < catalog_count(catalog, TABLE_THREADS); thread++) {
		if (catalog_thread(catalog, thread)->tid == tid)
			return true;
	}
	return false;
}

/* Returns a pid or tid without which the selection cannot be met, or NULL. */
static const uint32_t *find_absent(const struct playback *playback, const id_list *ids,
				   bool (*has)(const struct catalog *, uint32_t))
{
	const uint32_t *absent = NULL;
	VECTOR_FOR_EACH(id, ids) {
		if (!has(playback->catalog, *id))
			absent = id;
		else if (playback->selection.some_pids_suffice)
			return NULL;
	}
	return absent;
}

static struct error *check_command(const struct playback *playback)
{
	const char *command = playback->selection.command;
	for (uint32_t image = 1; command && image < catalog_count(playback->catalog, TABLE_IMAGES);
	     image++) {
		if (playback_selects(playback, image))
			return NULL;
	}
	return command ? error_of_kind(NOT_IN_TRACE,
				       "%s has no process of '%s'%s: 'reel info' lists them",
				       playback->name, command,
				       playback->selection.pids.count ? " with such a pid" : "")
		       : NULL;
}

/* An empty report on what the trace does not cover would pass for a clean one. */
static struct error *check_selection(const struct playback *playback)
{
	const struct selection *selection = &playback->selection;
	const struct trace_status *status = playback->status;
	if (selection->from > status->end_time || selection->to < status->start_time)
		return error_of_kind(NOT_IN_TRACE,
				     "%s covers %s to %s: give --from and --to within that",
				     playback->name, format_duration(status->start_time).text,
				     format_duration(status->end_time).text);

	const uint32_t *pid = find_absent(playback, &selection->pids, has_process);
	if (pid)
		return error_create("%s has no process %" PRIu32 ": 'reel info' lists them",
				    playback->name, *pid);
	TRY(check_command(playback));
	const uint32_t *tid = find_absent(playback, &selection->tids, has_thread);
	if (tid)
		return error_create("%s has no thread %" PRIu32
				    ": 'reel replay' shows each event's thread",
				    playback->name, *tid);
	return NULL;
}

struct error *playback_run(struct playback *playback)
{
	struct progress progress CLEANUP(progress_deinit);
	progress_init(&progress, playback->descriptor, !playback->quiet);
	TRY(trace_reader_set_plan(playback->reader, plan_reading(playback)));
	while (!playback->stopped) {
		struct event_batch batch;
		TRY(trace_reader_next(playback->reader, &batch));
		if (batch.end) {
			TRY(check_selection(playback));
			TRY(deliver_open_waits(playback));
			return deliver(playback, &batch);
		}
		if (playback->header->sources & SOURCE_OFF_CPU)
			TRY(wait_window_clip(&playback->waits, playback_earliest(playback),
					     playback->selection.to, &batch));
		TRY(deliver_window(playback, &batch));
		progress_update(&progress, playback->status->end_time);
	}
	return NULL;
}
