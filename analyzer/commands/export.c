#include "analyzer/views/export/export.h"
#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/models/fleet.h"
#include "analyzer/models/merged_warnings.h"
#include "analyzer/views/text/caveats.h"

static const struct export_format {
	const char *name;
	exporter *run;
	uint64_t options; /* beyond those of the symbols */
	const char *example; /* of an output's name, if the format is not for a terminal */
} formats[] = {
	{ "pprof", export_pprof, TAKES_PROFILE | TAKES_FILTER | TAKES(OF) | TAKES(MERGE),
	  "profile.pb.gz" },
	{ "speedscope", export_speedscope, TAKES_PROFILE | TAKES_FILTER | TAKES(OF) | TAKES(MERGE),
	  NULL },
	{ "perfetto", export_perfetto, TAKES_WINDOW | TAKES(SPACE) | TAKES(STEP), NULL },
	{ "csv", export_csv, TAKES_WINDOW | TAKES(SPACE) | TAKES(TABLE), NULL },
	/* Without a window, exports of one recording fit together. A query can choose its own. */
	{ "parquet", export_parquet,
	  (TAKES_PROFILE & ~TAKES_WINDOW) | TAKES(STEP) | TAKES(TABLE) | TAKES(MERGE), NULL },
};

const char *export_format_name(unsigned index)
{
	return index < ARRAY_LENGTH(formats) ? formats[index].name : NULL;
}

const char *csv_table_name(unsigned index)
{
	return index == CSV_EVENTS ? "events" : index == CSV_STACKS ? "stacks" : NULL;
}

static bool writes_folder(const struct options *options)
{
	return formats[options->format].run == export_parquet;
}

static struct export_job job_of(struct invocation *invocation, struct analysis *analysis)
{
	const struct options *options = &invocation->options;
	return (struct export_job){
		.analysis = analysis,
		.cost = chosen_cost(options, analysis),
		.only_that_cost = option_given(options, OPTION_OF),
		.timeline = timeline_query_of(options),
		.table = options->table,
		.output = &invocation->output,
		.wants_events = option_given(options, OPTION_TABLE) && options->table == CSV_EVENTS,
	};
}

/* The tables keep all warnings. Among many recordings only the loud ones are said, after a name. */
static struct error *write_tables(struct invocation *invocation, struct analysis *analysis,
				  struct output_folder *folder, const char *name)
{
	struct warnings warnings CLEANUP(warnings_deinit) = { 0 };
	struct export_job job = job_of(invocation, analysis);
	job.folder = folder;
	job.warnings = &warnings;
	TRY(export_parquet(&job));
	if (!name) {
		warnings_announce(&warnings, WARNING_REMARK);
		return NULL;
	}
	struct warnings named CLEANUP(warnings_deinit) = { 0 };
	VECTOR_FOR_EACH(warning, &warnings.list)
		TRY(warnings_add_named(&named, name, warning, 0));
	warnings_announce(&named, WARNING_LOUD);
	return NULL;
}

static struct error *write_recording(struct invocation *invocation,
				     const struct recording *recording,
				     struct output_folder *folder)
{
	struct analysis *analysis AUTO(analysis_destroy) = NULL;
	TRY(fleet_open_recording(invocation->analysis, recording, &analysis));
	return write_tables(invocation, analysis, folder, recording->name);
}

static struct error *write_folder(struct invocation *invocation)
{
	if (!invocation->output.name || strcmp(invocation->output.name, "-") == 0)
		return error_create("--format parquet writes a folder of tables: add -o FOLDER");
	struct output_folder folder CLEANUP(output_folder_deinit) = { 0 };
	TRY(output_folder_init(&folder, &invocation->output));
	struct fleet *fleet = invocation->analysis->fleet;
	if (!fleet)
		return write_tables(invocation, invocation->analysis, &folder, NULL);

	const struct recording_list *list = &invocation->merged;
	warnings_announce(&list->warnings, WARNING_REMARK);
	TRY(fleet_read_debug_files(fleet));
	warnings_announce(&fleet->playback.symbols.warnings, WARNING_LOUD);
	size_t failures = list->unreadable;
	VECTOR_FOR_EACH(recording, &list->recordings) {
		struct error *error AUTO_ERROR = write_recording(invocation, recording, &folder);
		if (error)
			text_line(stderr, "reel: %s: %s", recording->name, error_message(error));
		failures += !!error;
	}
	if (failures)
		return error_create(
			"%s of %s could not be exported", format_count(failures).text,
			format_counted(list->recordings.count + list->unreadable, "recording")
				.text);
	return NULL;
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	if (!option_given(options, OPTION_FORMAT))
		return error_create(
			"choose with --format: pprof, speedscope, perfetto, csv or parquet");
	const struct export_format *format = &formats[options->format];
	/* Even a format without costs can be narrowed to the events behind these two. */
	bool narrows = cost_has_waits(options->of) && !writes_folder(options);
	uint64_t taken = format->options | (narrows ? TAKES(OF) : 0);
	uint64_t unused = options->given & ~(taken | TAKES_SYMBOLS | TAKES(FORMAT) | TAKEN_BY_ALL);
	if (unused & TAKES(MERGE))
		return error_create("--format %s lists the events of one recording: with --merge, "
				    "choose pprof, speedscope or parquet",
				    format->name);
	if (unused)
		return error_create("--format %s has no use for --%s: leave it out", format->name,
				    option_name(__builtin_ctzll(unused)));
	if (format->example)
		TRY(output_refuse_terminal(&invocation->output, format->example));
	if (writes_folder(options))
		return write_folder(invocation);
	struct export_job job = job_of(invocation, invocation->analysis);
	return format->run(&job);
}

const struct command export_command = {
	.name = "export",
	.summary = "a file for pprof, speedscope or Perfetto, or tables for a database",
	.examples = "  reel export trace.reel --format pprof --of leaked -o heap.pb.gz\n"
		    "  reel export trace.reel --format speedscope -o trace.speedscope.json\n"
		    "  reel export trace.reel --format perfetto -o trace.json\n"
		    "  reel export trace.reel --format csv --table stacks -o stacks.csv\n"
		    "  reel export --merge traces/ --format parquet -o tables\n",
	.options = TAKES_PROFILE | TAKES_FILTER | TAKES(OF) | TAKES(FORMAT) | TAKES(TABLE) |
		   TAKES(STEP) | TAKES(MERGE),
	.writes_folder = writes_folder,
	.run = run,
};
