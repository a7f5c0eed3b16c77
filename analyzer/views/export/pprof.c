/* A gzipped profile.proto, with the sample types of Go's own CPU and heap profiles. */
#include <zlib.h>

#include "analyzer/emit/protobuf.h"
#include "analyzer/models/profile.h"
#include "analyzer/views/export/export.h"
#include "analyzer/views/export/pprof_tables.h"
#include "analyzer/views/text/caveats.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_COMMENT,
	PROFILE_DEFAULT_TYPE,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };

enum { MAX_COSTS = 3, MAX_COLUMNS = 5 };

struct sample {
	uint32_t image;
	uint32_t call;
	uint32_t label;
	/* Not part of the sample's identity: */
	bool uncertain;
	uint64_t values[MAX_COLUMNS];
};

struct pprof {
	struct analysis *analysis;
	enum cost cost;
	struct intern_table samples;
	size_t columns;
	struct warnings warnings;
	struct pprof_tables tables;
	struct buffer profile;
	struct buffer message; /* a field of the profile */
	struct buffer part; /* a field of that */
};

static void pprof_deinit(struct pprof *pprof)
{
	intern_table_deinit(&pprof->samples);
	warnings_deinit(&pprof->warnings);
	pprof_tables_deinit(&pprof->tables);
	buffer_deinit(&pprof->profile);
	buffer_deinit(&pprof->message);
	buffer_deinit(&pprof->part);
}

static struct error *put_type(struct pprof *pprof, unsigned field, const char *name,
			      const char *unit)
{
	TRY(pprof_put_string(&pprof->tables, &pprof->message, TYPE_NAME, name));
	TRY(pprof_put_string(&pprof->tables, &pprof->message, TYPE_UNIT, unit));
	protobuf_nest(&pprof->profile, field, &pprof->message);
	return NULL;
}

/* A cost has a column for its count and, unless it is only a count, one for its value. */
static struct error *add_columns(struct pprof *pprof, const struct profile *profile)
{
	const struct cost_row *row = &cost_rows[profile->cost];
	const char *counted = row->pprof_count;
	bool is_event = !row->is_memory && profile->unit == UNIT_COUNT;
	const char *measured = is_event ? profile->unit_name : row->pprof_value;
	const char *unit = is_event ? "count" : profile->unit_name;
	TRY(put_type(pprof, PROFILE_SAMPLE_TYPE, counted, "count"));
	if (measured)
		TRY(put_type(pprof, PROFILE_SAMPLE_TYPE, measured, unit));
	if (profile->cost == pprof->cost)
		TRY(pprof_put_string(&pprof->tables, &pprof->profile, PROFILE_DEFAULT_TYPE,
				     measured ?: counted));
	else if (profile->cost == COST_ALLOCATED && pprof->cost == COST_ALLOCATIONS)
		TRY(pprof_put_string(&pprof->tables, &pprof->profile, PROFILE_DEFAULT_TYPE,
				     counted));
	if (!row->is_memory) {
		TRY(put_type(pprof, PROFILE_PERIOD_TYPE, measured, unit));
		protobuf_number(&pprof->profile, PROFILE_PERIOD,
				profile->value / MAX(profile->count, 1));
	} else if (profile->cost == COST_ALLOCATED) {
		TRY(put_type(pprof, PROFILE_PERIOD_TYPE, "space", "bytes"));
		protobuf_number(&pprof->profile, PROFILE_PERIOD,
				profile->estimated ? profile->playback->header->sample_interval
						   : 1);
	}

	VECTOR_FOR_EACH(entry, &profile->entries) {
		struct sample key = { .image = entry->image,
				      .call = entry->call,
				      .label = entry->label };
		uint32_t id;
		TRY(intern_table_add(&pprof->samples, &key, &id));
		struct sample *sample = intern_table_row(&pprof->samples, id);
		sample->uncertain |= entry->uncertain;
		sample->values[pprof->columns] += entry->count;
		if (measured)
			sample->values[pprof->columns + 1] += entry->value;
	}
	pprof->columns += measured ? 2 : 1;
	return warnings_merge(&pprof->warnings, "", &profile->warnings);
}

static struct error *put_label(struct pprof *pprof, const char *key, const char *text,
			       uint64_t number)
{
	if (!*text && !number)
		return NULL;
	TRY(pprof_put_string(&pprof->tables, &pprof->part, LABEL_KEY, key));
	TRY(pprof_put_string(&pprof->tables, &pprof->part, LABEL_TEXT, text));
	protobuf_number(&pprof->part, LABEL_NUMBER, number);
	protobuf_nest(&pprof->message, SAMPLE_LABEL, &pprof->part);
	return NULL;
}

static struct error *put_sample(struct pprof *pprof, const struct sample *sample)
{
	const struct catalog *catalog = pprof->analysis->playback->catalog;
	TRY(pprof_put_stack(&pprof->tables, &pprof->part, sample->call));
	protobuf_nest(&pprof->message, SAMPLE_LOCATIONS, &pprof->part);
	for (size_t column = 0; column < pprof->columns; column++)
		buffer_put_varint(&pprof->part, MIN(sample->values[column], INT64_MAX));
	protobuf_nest(&pprof->message, SAMPLE_VALUES, &pprof->part);
	TRY(put_label(pprof, "pid", "", catalog_image(catalog, sample->image)->pid));
	TRY(put_label(pprof, cost_rows[pprof->cost].is_memory ? "cache" : "thread",
		      catalog_string(catalog, sample->label), 0));
	TRY(put_label(pprof, "uncertain", sample->uncertain ? "true" : "", 0));
	protobuf_nest(&pprof->profile, PROFILE_SAMPLE, &pprof->message);
	return NULL;
}

/* Returns how many costs go into the profile, in the order of their columns. */
static size_t choose_costs(enum cost asked, enum cost costs[MAX_COSTS])
{
	costs[0] = cost_rows[asked].is_memory ? COST_ALLOCATED : asked;
	costs[1] = asked == COST_PEAK || cost_is_of_leaks(asked) ? asked : COST_LEAKED;
	costs[2] = COST_TEMPORARY;
	return !cost_rows[asked].is_memory ? 1 : asked == COST_TEMPORARY ? 3 : 2;
}

static struct error *build(struct pprof *pprof)
{
	struct playback *playback = pprof->analysis->playback;
	enum cost costs[MAX_COSTS];
	size_t count = choose_costs(pprof->cost, costs);
	for (size_t index = 0; index < count; index++)
		TRY(analysis_want(pprof->analysis, costs[index]));
	TRY(analysis_run(pprof->analysis));

	TRY(pprof_tables_init(&pprof->tables, playback));
	for (size_t index = 0; index < count; index++) {
		struct profile *profile;
		TRY(profile_of(pprof->analysis, costs[index], &profile));
		TRY(add_columns(pprof, profile));
	}
	for (uint32_t id = 0; id < pprof->samples.count; id++)
		TRY(put_sample(pprof, intern_table_row(&pprof->samples, id)));
	VECTOR_FOR_EACH(warning, &pprof->warnings.list)
		TRY(pprof_put_string(&pprof->tables, &pprof->profile, PROFILE_COMMENT,
				     warning->text));
	protobuf_number(&pprof->profile, PROFILE_TIME,
			playback->header->wall_clock_start + playback_start(playback));
	protobuf_number(&pprof->profile, PROFILE_DURATION,
			playback_end(playback) - playback_start(playback));
	TRY(pprof_tables_write(&pprof->tables, &pprof->profile));
	return buffer_check(&pprof->profile);
}

static struct error *write_gzipped(const struct buffer *profile, FILE *file)
{
	enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };
	if (profile->size > INT32_MAX)
		return error_create("the profile is over the 2 GiB that pprof can read: narrow it "
				    "with --pid, --from or --to");
	z_stream stream = { .next_in = profile->bytes, .avail_in = profile->size };
	TRY_MEMORY(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
				MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
				Z_DEFAULT_STRATEGY) == Z_OK);
	for (int status = Z_OK; status == Z_OK;) {
		uint8_t piece[16 * KIB];
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		status = deflate(&stream, Z_FINISH);
		fwrite(piece, 1, sizeof(piece) - stream.avail_out, file);
	}
	deflateEnd(&stream);
	return NULL;
}

struct error *export_pprof(const struct export_job *job)
{
	struct pprof pprof CLEANUP(pprof_deinit) = { job->analysis, .cost = job->cost };
	INTERN_TABLE_INIT(&pprof.samples, struct sample, uncertain);

	TRY(build(&pprof));
	warnings_announce(&pprof.warnings, WARNING_REMARK);

	TRY(output_open(job->output));
	TRY(write_gzipped(&pprof.profile, job->output->file));
	return output_finish(job->output);
}
