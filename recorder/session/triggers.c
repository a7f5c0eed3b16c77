#include "recorder/session/triggers.h"

#include "common/units.h"
#include "recorder/system/messages.h"

#define LONGEST_PAUSE (10 * MINUTE)

bool triggers_period_ends(struct triggers *triggers, const struct output_config *config,
			  uint64_t time)
{
	uint64_t before = triggers->periods;
	triggers->periods = config->dump_interval ? time / config->dump_interval : 0;
	return triggers->periods > before;
}

/* The OOM killer comes for a cgroup or a machine, and so for the processes' sum. */
static uint64_t total_rss(const struct processes *processes)
{
	uint64_t total = 0;
	MAP_FOR_EACH(entry, &processes->by_pid) {
		const struct process *process = entry->pointer;
		total += process_is_running(process) ? process->resident : 0;
	}
	return total;
}

bool triggers_rss_is_reached(struct triggers *triggers, const struct output_config *config,
			     const struct processes *processes, uint64_t time)
{
	uint64_t limit = config->dump_rss;
	if (!limit)
		return false;
	uint64_t rss = total_rss(processes);
	uint64_t since = time - triggers->rss_dumped_at;
	triggers->is_above &= rss >= limit - limit / 10;
	if (rss < limit || triggers->is_above || since < triggers->rss_pause)
		return false;

	/* A collector's sawtooth crosses the limit again and again, so the pauses grow. */
	triggers->rss_pause = since > HOUR ? 0 : MIN(2 * triggers->rss_pause, LONGEST_PAUSE);
	triggers->rss_pause = triggers->rss_pause ?: SECOND;
	triggers->rss_dumped_at = time;
	triggers->is_above = true;
	say("the RSS has reached %s; saving a trace", format_size(rss).text);
	return true;
}
