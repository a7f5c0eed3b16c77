#include "analyzer/views/export/export.h"
#include "analyzer/commands/command.h"

#define NAME_FORMAT(name) #name,
const char *const export_format_names[] = { EXPORT_FORMATS(NAME_FORMAT) NULL };

#define POINT_AT_FORMAT(name) &name##_format,
static const struct export_format *const formats[] = { EXPORT_FORMATS(POINT_AT_FORMAT) };

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	if (!option_given(options, OPTION_FORMAT))
		return error_create("choose with --format: pprof, speedscope, perfetto or csv");
	const struct export_format *format = formats[options->format];
	uint64_t unused = options->given & ~(format->options | TAKES_WINDOW | TAKES_SYMBOLS |
					     TAKES(FORMAT) | TAKEN_BY_ALL);
	if (unused)
		return error_create("--format %s has no use for --%s: leave it out",
				    export_format_names[options->format],
				    option_name(__builtin_ctzll(unused)));
	return format->run(options);
}

const struct command export_command = {
	.name = "export",
	.summary = "a file for pprof, speedscope, Perfetto or a database",
	.examples = "  reel export trace.reel --format pprof --of leaked -o heap.pb.gz\n"
		    "  reel export trace.reel --format speedscope -o trace.speedscope.json\n"
		    "  reel export trace.reel --format perfetto -o trace.json\n"
		    "  reel export trace.reel --format csv --table stacks -o stacks.csv\n",
	.options = TAKES_PROFILE | TAKES(OF) | TAKES(FORMAT) | TAKES(TABLE) | TAKES(STEP),
	.run = run,
};
