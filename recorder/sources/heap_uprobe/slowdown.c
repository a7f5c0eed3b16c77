#include "recorder/sources/heap_uprobe/slowdown.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"

#define SPAN (250 * MILLISECOND)

enum {
	/* The cost of a hit where none was timed: the target only frees, or all calls are slow. */
	USUAL_HIT_NANOSECONDS = 1300,
	/* A warning is due once probes take these shares of a core and of the targets' time. */
	ONE_IN_OF_CORE = 25,
	ONE_IN_OF_TARGET = 10,
	/* The estimate divides by a difference, so beyond this it is mostly error. */
	HIGHEST_FACTOR = 5,
};

static struct error *read_costs(int map, struct heap_costs *sums)
{
	int cpus = libbpf_num_possible_cpus();
	struct heap_costs *counts AUTO_FREE = NULL;
	TRY_ALLOCATE(counts, MAX(cpus, 1));
	if (cpus < 1 || bpf_map_lookup_elem(map, &(uint32_t){ 0 }, counts) != 0)
		return error_from_errno(errno, "cannot count the probes that fired");
	for (int cpu = 0; cpu < cpus; cpu++) {
		sums->hits += counts[cpu].hits;
		sums->timed_calls += counts[cpu].timed_calls;
		sums->in_calls += counts[cpu].in_calls;
		sums->in_sending += counts[cpu].in_sending;
	}
	return NULL;
}

static uint64_t time_in_probes(const struct heap_costs *before, const struct heap_costs *after)
{
	uint64_t timed_calls = after->timed_calls - before->timed_calls;
	uint64_t hit = timed_calls ? (after->in_calls - before->in_calls) / timed_calls
				   : USUAL_HIT_NANOSECONDS;
	return (after->hits - before->hits) * hit +
	       (after->in_sending - before->in_sending) * HEAP_TIMING_INTERVAL;
}

static uint64_t target_time(const struct processes *processes)
{
	uint64_t total = 0;
	MAP_FOR_EACH(entry, &processes->by_pid) {
		clockid_t clock;
		if (process_is_running(entry->pointer) &&
		    clock_getcpuclockid(entry->key, &clock) == 0)
			total += clock_read(clock);
	}
	return total;
}

static void warn(uint64_t rate, uint64_t in_probes, uint64_t in_target, bool sampled)
{
	char factor[32];
	if (in_target * (HIGHEST_FACTOR - 1) <= in_probes * HIGHEST_FACTOR)
		snprintf(factor, sizeof(factor), "%dx or more", HIGHEST_FACTOR);
	else
		snprintf(factor, sizeof(factor), "about %.1fx",
			 (double)in_target / (double)(in_target - in_probes));
	say("warning: the allocator is busy: %s uprobe hits a second give the target an estimated "
	    "slowdown of %s%s; record briefly with -d, or start it with reel-record --via preload",
	    format_count(rate).text, factor, sampled ? ", which --sample does not lessen" : "");
}

struct error *slowdown_update(struct slowdown *slowdown, int costs,
			      const struct processes *processes, bool sampled)
{
	struct slowdown now = { .time = clock_now() };
	if (slowdown->warned || now.time < slowdown->time + SPAN)
		return NULL;
	TRY(read_costs(costs, &now.costs));
	now.target_time = target_time(processes);

	uint64_t span = now.time - slowdown->time;
	uint64_t in_probes = time_in_probes(&slowdown->costs, &now.costs);
	/* A process that exits takes its time out of the sum, and that span is not judged. */
	uint64_t in_target = now.target_time - slowdown->target_time;
	now.warned = slowdown->time && now.target_time > slowdown->target_time &&
		     in_probes >= span / ONE_IN_OF_CORE &&
		     in_probes >= in_target / ONE_IN_OF_TARGET;
	if (now.warned)
		warn((now.costs.hits - slowdown->costs.hits) * 1000 / (span / MILLISECOND),
		     in_probes, in_target, sampled);
	*slowdown = now;
	return NULL;
}
