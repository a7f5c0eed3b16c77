#include "analyzer/models/fleet.h"

#include <errno.h>

#include "analyzer/models/merger.h"
#include "common/in_order.h"

struct error *fleet_create(const struct recording_list *list, const struct playback_input *input,
			   struct fleet **fleet)
{
	struct fleet *created AUTO(fleet_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	created->list = list;
	created->input = *input;
	created->unreadable = list->unreadable;
	created->status.ended = true;
	created->playback = (struct playback){
		.selection = { input->selection.from, .to = input->selection.to },
		.name = "the fleet",
		.catalog = &created->catalog,
		.header = &created->header,
		.status = &created->status,
	};
	intern_table_init(&created->traits, sizeof(struct trait), sizeof(struct trait));
	TRY(warnings_merge(&created->warnings, "", &list->warnings));
	TRY(catalog_init(&created->catalog));
	VECTOR_FOR_EACH(recording, &list->recordings)
		created->header.sources |= recording->sources;
	created->header.wall_clock_start = list->recordings.items[0].wall_clock_start;
	struct symbols *symbols = &created->playback.symbols;
	TRY(symbols_init(symbols, &created->catalog, &created->header, input->lookup));
	created->input.lookup.warnings = &symbols->warnings;
	TRY(frame_library_create(&created->input.lookup, &created->library));
	created->input.lookup.library = created->library;
	*fleet = TAKE(created);
	return NULL;
}

void fleet_destroy(struct fleet *fleet)
{
	if (!fleet)
		return;
	for (int cost = 0; cost < COST_COUNT; cost++)
		merger_destroy(fleet->mergers[cost]);
	VECTOR_FOR_EACH(member, &fleet->members)
		vector_deinit(&member->traits);
	vector_deinit(&fleet->members);
	intern_table_deinit(&fleet->traits);
	warnings_deinit(&fleet->warnings);
	map_deinit(&fleet->modules);
	frame_library_destroy(fleet->library);
	symbols_deinit(&fleet->playback.symbols);
	catalog_deinit(&fleet->catalog);
	free(fleet);
}

bool fleet_has_sources(const struct fleet *fleet, unsigned sources)
{
	VECTOR_FOR_EACH(recording, &fleet->list->recordings) {
		if (!(sources & ~recording->sources))
			return true;
	}
	return false;
}

static struct error *read_definitions(void *context, size_t index, void **result)
{
	const struct fleet *fleet = context;
	const text_list *paths = &fleet->list->recordings.items[index].paths;
	struct trace_reader *reader;
	TRY(trace_reader_open(paths->items, paths->count, &reader));
	*result = reader;
	TRY(trace_reader_set_plan(reader, (struct reading_plan){ UINT64_MAX, .to = UINT64_MAX }));
	for (struct event_batch batch = { 0 }; !batch.end;)
		TRY(trace_reader_next(reader, &batch));
	return NULL;
}

/* What has failed here fails again in the second pass, which names it. */
static struct error *add_frames(void *context, size_t index UNUSED, void *reader,
				const struct error *failure)
{
	struct fleet *fleet = context;
	return failure ? NULL
		       : frame_library_add(fleet->library, trace_reader_catalog(reader),
					   trace_reader_header(reader));
}

static void destroy_reader(void *reader)
{
	trace_reader_destroy(reader);
}

struct error *fleet_read_debug_files(struct fleet *fleet)
{
	if (fleet->input.lookup.detail == DETAIL_RECORDED)
		return NULL;
	TRY(work_in_order(&(struct ordered_work){ fleet->list->recordings.count, fleet,
						  read_definitions, add_frames, destroy_reader }));
	/* This forks, which is safe now that no thread runs. */
	return frame_library_resolve(fleet->library);
}

struct analysed {
	struct analysis *analysis;
	struct error *lacks[COST_COUNT]; /* why it has no profile of a cost */
};

/* What grows is known only once all are merged, so each recording gives all of its leaks. */
static enum cost cost_to_read(enum cost cost)
{
	return cost == COST_GROWING ? COST_LEAKED : cost;
}

struct error *fleet_open_recording(const struct analysis *merged, const struct recording *recording,
				   struct analysis **analysis)
{
	const text_list *paths = &recording->paths;
	struct playback_input input = merged->fleet->input;
	input.paths = paths->items;
	input.path_count = paths->count;
	struct memory_query query = merged->query;
	query.space = merged->space;
	query.suppression_files = (text_list){ 0 }; /* One may have been a pipe. */
	TRY(analysis_create(&input, &query, analysis));
	(*analysis)->playback->name = recording->name;
	(*analysis)->playback->quiet = true;
	VECTOR_FOR_EACH(suppression, &merged->suppressions.list)
		TRY(suppressions_add(&(*analysis)->suppressions, suppression->pattern));
	return NULL;
}

static struct error *analyse(void *context, size_t index, void **result)
{
	const struct analysis *merged = context;
	const struct fleet *fleet = merged->fleet;
	struct analysed *analysed;
	TRY_ALLOCATE(analysed, 1);
	*result = analysed;
	TRY(fleet_open_recording(merged, &fleet->list->recordings.items[index],
				 &analysed->analysis));
	struct analysis *analysis = analysed->analysis;
	analysis->query.is_to_be_merged = true;
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		if (fleet->mergers[cost])
			analysed->lacks[cost] = analysis_want(analysis, cost_to_read(cost));
	}
	TRY(playback_run(analysis->playback));
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		struct error **lack = &analysed->lacks[cost];
		if (!fleet->mergers[cost])
			continue;
		if (!*lack && playback_is_census(analysis->playback))
			*lack = error_create("%s is a census, which has no stacks",
					     analysis->playback->name);
		if (!*lack && !analysis->profiles[cost_to_read(cost)])
			*lack = profile_of(analysis, cost_to_read(cost), &(struct profile *){ 0 });
		if (*lack && error_number(*lack) == ENOMEM)
			return TAKE(*lack);
	}
	return NULL;
}

static void destroy_analysed(void *result)
{
	struct analysed *analysed = result;
	for (int cost = 0; cost < COST_COUNT; cost++)
		error_destroy(analysed->lacks[cost]);
	analysis_destroy(analysed->analysis);
	free(analysed);
}

static struct error *add_trait(struct fleet *fleet, struct member *member, const char *key,
			       const char *value)
{
	struct trait trait;
	uint32_t id;
	TRY(catalog_add_string(&fleet->catalog, key, &trait.key));
	TRY(catalog_add_string(&fleet->catalog, value, &trait.value));
	TRY(intern_table_add(&fleet->traits, &trait, &id));
	return VECTOR_PUSH(&member->traits, id);
}

static struct error *add_member(struct fleet *fleet, const struct recording *recording,
				const struct playback *playback)
{
	const struct trace_header *header = playback->header;
	TRY(VECTOR_PUSH(&fleet->members,
			(struct member){ recording, .from = playback_start(playback),
					 .to = playback_end(playback),
					 .sample_interval = header->sample_interval,
					 .is_whole = trace_is_whole(playback->status) }));
	struct member *member = &fleet->members.items[fleet->members.count - 1];
	struct catalog *catalog = playback->catalog;
	TRY(add_trait(fleet, member, "",
		      header->host ? catalog_string(catalog, header->host)
				   : recording->paths.items[0]));
	struct labels labels;
	TRY(trace_header_labels(header, catalog, &labels));
	for (unsigned index = 0; index < labels.count; index++)
		TRY(add_trait(fleet, member, catalog_string(catalog, labels.items[index].key),
			      catalog_string(catalog, labels.items[index].value)));
	fleet->header.sample_interval = MAX(fleet->header.sample_interval, header->sample_interval);
	fleet->status.end_time = MAX(fleet->status.end_time, playback->status->end_time);
	fleet->status.ended &= member->is_whole;
	return NULL;
}

static struct error *leave_out(struct fleet *fleet, const char *path, const struct error *failure)
{
	if (error_number(failure) != NOT_IN_TRACE) {
		fleet->unreadable++;
		return warnings_add(&fleet->warnings, WARNING_LOUD, "%s is left out: %s", path,
				    error_message(failure));
	}
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (fleet->mergers[cost])
			TRY(merger_pass_over(fleet->mergers[cost], error_message(failure)));
	}
	return NULL;
}

static struct error *merge(void *context, size_t index, void *result, const struct error *failure)
{
	struct analysis *merged = context;
	struct fleet *fleet = merged->fleet;
	const struct analysed *analysed = result;
	const struct recording *recording = &fleet->list->recordings.items[index];
	if (failure)
		return leave_out(fleet, recording->name, failure);
	const struct analysis *analysis = analysed->analysis;
	TRY(add_member(fleet, recording, analysis->playback));
	for (size_t at = 0; at < merged->suppressions.list.count; at++)
		merged->suppressions.list.items[at].used |=
			analysis->suppressions.list.items[at].used;

	struct call_copier copier CLEANUP(call_copier_deinit) = { &fleet->playback.symbols,
								  &analysis->playback->symbols,
								  .modules = &fleet->modules };
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		struct merger *merger = fleet->mergers[cost];
		if (merger && analysed->lacks[cost])
			TRY(merger_pass_over(merger, error_message(analysed->lacks[cost])));
		else if (merger)
			TRY(merger_add(merger, analysis->profiles[cost_to_read(cost)], &copier));
	}
	return NULL;
}

struct error *fleet_run(struct analysis *analysis)
{
	struct fleet *fleet = analysis->fleet;
	size_t count = fleet->list->recordings.count;
	TRY(fleet_read_debug_files(fleet));
	TRY(work_in_order(
		&(struct ordered_work){ count, analysis, analyse, merge, destroy_analysed }));
	fleet->status.ended &= !fleet->unreadable;
	return NULL;
}

bool fleet_has_merged(const struct fleet *fleet, enum cost cost)
{
	return fleet->mergers[cost] && fleet->mergers[cost]->profile->shares.recordings.count;
}
