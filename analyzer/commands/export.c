#include "analyzer/views/export/export.h"
#include "analyzer/commands/command.h"

static const struct export_format {
	const char *name;
	exporter *run;
	uint64_t options; /* beyond the window and the symbols */
	const char *example; /* of an output's name, if the format is not for a terminal */
} formats[] = {
	{ "pprof", export_pprof, TAKES_PROFILE | TAKES_FILTER | TAKES(OF), "profile.pb.gz" },
	{ "speedscope", export_speedscope, TAKES_PROFILE | TAKES_FILTER | TAKES(OF), NULL },
	{ "perfetto", export_perfetto, TAKES(SPACE) | TAKES(STEP), NULL },
	{ "csv", export_csv, TAKES(SPACE) | TAKES(TABLE), NULL },
};

const char *export_format_name(unsigned index)
{
	return index < ARRAY_LENGTH(formats) ? formats[index].name : NULL;
}

const char *csv_table_name(unsigned index)
{
	return index == CSV_EVENTS ? "events" : index == CSV_STACKS ? "stacks" : NULL;
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	if (!option_given(options, OPTION_FORMAT))
		return error_create("choose with --format: pprof, speedscope, perfetto or csv");
	const struct export_format *format = &formats[options->format];
	/* Even a format without costs can be narrowed to the events behind these two. */
	uint64_t taken = format->options | (cost_has_waits(options->of) ? TAKES(OF) : 0);
	uint64_t unused = options->given &
			  ~(taken | TAKES_WINDOW | TAKES_SYMBOLS | TAKES(FORMAT) | TAKEN_BY_ALL);
	if (unused)
		return error_create("--format %s has no use for --%s: leave it out", format->name,
				    option_name(__builtin_ctzll(unused)));
	if (format->example)
		TRY(output_refuse_terminal(&invocation->output, format->example));
	return format->run(&(struct export_job){
		invocation->analysis, chosen_cost(options, invocation->analysis),
		option_given(options, OPTION_OF), timeline_query_of(options), options->table,
		&invocation->output });
}

const struct command export_command = {
	.name = "export",
	.summary = "a file for pprof, speedscope, Perfetto or a database",
	.examples = "  reel export trace.reel --format pprof --of leaked -o heap.pb.gz\n"
		    "  reel export trace.reel --format speedscope -o trace.speedscope.json\n"
		    "  reel export trace.reel --format perfetto -o trace.json\n"
		    "  reel export trace.reel --format csv --table stacks -o stacks.csv\n",
	.options = TAKES_PROFILE | TAKES_FILTER | TAKES(OF) | TAKES(FORMAT) | TAKES(TABLE) |
		   TAKES(STEP),
	.run = run,
};
