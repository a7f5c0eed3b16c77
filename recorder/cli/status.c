#include "recorder/cli/status.h"

#include "common/units.h"
#include "recorder/system/messages.h"
#include "recorder/targets/roll_call.h"

void print_warning(const char *text)
{
	say("warning: %s", text);
}

struct error *print_start(const struct session *session)
{
	const char *ending = config_way_to_end(session->config);
	tid_vector pids CLEANUP(vector_deinit) = { 0 };
	MAP_FOR_EACH(entry, &session->targets.processes.by_pid) {
		if (session->config->target.children && process_is_running(entry->pointer))
			TRY(VECTOR_PUSH(&pids, (uint32_t)entry->key));
	}
	char *chosen AUTO_FREE = NULL;
	TRY(roll_call(&pids, BY_TITLE, &chosen));
	if (pids.count)
		say("recording %s process%s: %s%s", format_count(pids.count).text,
		    pids.count == 1 ? "" : "es", chosen, ending);
	else
		say("recording%s", ending);
	return NULL;
}

void print_progress(const struct session *session, uint64_t elapsed)
{
	struct output_totals totals = output_totals(session->output);
	show_status("%s, %s events, %s, %s lost", format_duration(elapsed).text,
		    format_count(totals.events).text, format_size(totals.bytes).text,
		    format_count(session->pipeline.lost).text);
}

void print_summary(const struct session *session)
{
	const struct pipeline *pipeline = &session->pipeline;
	MAP_FOR_EACH(loss, &pipeline->lost_by_reason) {
		const char *guess =
			pipeline->lacked_room ? "; a larger --buffer-size may help" : "";
		say("warning: %s event%s lost%s%s", format_count(loss->value).text,
		    loss->value == 1 ? " was" : "s were", loss->key ? ": " : guess,
		    catalog_string(&pipeline->catalog, loss->key));
	}
	if (pipeline->gaps)
		say("warning: events went unseen in %s; reel info lists them",
		    format_counted(pipeline->gaps, "gap").text);
	unsigned sources = session->config->sources;
	const char *report = sources & SOURCE_CPU ? "top" : "counters";
	if (sources & SOURCE_OFF_CPU)
		report = "top --of off-cpu";
	if (sources & (SOURCE_HEAP | SOURCE_KMEM))
		report = session->config->scan.is_census ? "holders" : "leaks";
	say("%s; wrote %s; next: reel %s %s",
	    output_is_full(session->output) ? OUTPUT_FULL_REASON : session->end_reason,
	    output_summary(session->output).text, report, output_pattern(session->output).text);
}
