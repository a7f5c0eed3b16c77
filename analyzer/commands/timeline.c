#include "analyzer/commands/command.h"
#include "analyzer/views/text/chart.h"
#include "analyzer/views/text/timeline_report.h"

enum { TABLE_MAX_POINTS = 250 };

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	bool json = option_given(options, OPTION_JSON);
	bool csv = option_given(options, OPTION_CSV);
	if (json && csv)
		return error_create("--json and --csv exclude each other: give one");

	struct timeline *timeline AUTO(timeline_destroy) = NULL;
	TRY(timeline_create(invocation->analysis, timeline_query_of(options), &timeline));
	TRY(playback_run(invocation->analysis->playback));

	TRY(output_open(&invocation->output));
	TRY(timeline_finish(timeline,
			    json || csv ? TABLE_MAX_POINTS : chart_width(&invocation->output),
			    json || csv));
	if (json)
		timeline_write_json(timeline, invocation->output.file);
	else if (csv)
		timeline_write_csv(timeline, invocation->output.file);
	else
		timeline_write_text(timeline, &invocation->output);
	return output_finish(&invocation->output);
}

const struct command timeline_command = {
	.name = "timeline",
	.summary = "live bytes, RSS, allocation rate, CPU, waits and counters over time",
	.examples = "  reel timeline trace.reel\n"
		    "  reel timeline trace.reel --of allocated --from 1min\n"
		    "  reel timeline trace.reel --csv --step 1s -o timeline.csv\n",
	.options = TAKES_WINDOW | TAKES(SPACE) | TAKES(OF) | TAKES(STEP) | TAKES(JSON) | TAKES(CSV),
	.run = run,
};
