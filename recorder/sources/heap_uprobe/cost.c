#include "recorder/sources/heap_uprobe/cost.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <math.h>
#include <sys/ioctl.h>

#include "common/units.h"
#include "recorder/kernel/perf_event.h"
#include "recorder/system/clock.h"

#define SAMPLE_PERIOD (100 * MICROSECOND)
#define LONGEST_SPELL (700 * MILLISECOND)
#define USUAL_SPELL_INTERVAL (60 * SECOND)
#define SHORTEST_SPELL_INTERVAL (5 * SECOND)
/* Up to this share of the targets' time, the price of a hit is exact enough. */
#define LIGHT_SHARE (1.0 / 3)
/* A share that has grown by more than this since the last spell is due to other work. */
#define SHARE_TOLERANCE 0.15

enum {
	/* Fewer hits a second are not worth a spell of sampling. */
	BUSY_RATE = 1000,
	SAMPLES_FOR_PRICE = 300,
	MAX_SAMPLED_THREADS = 1024,
	/* The price of a hit in nanoseconds, until it is measured and where it cannot be. */
	USUAL_HIT_PRICE = 1300,
	/* It weighs as much as so many measured hits, which steadies a spell that saw few. */
	USUAL_PRICE_WEIGHT = 200,
	/*
	 * After a trap the target's own code runs with cold caches and predictors, which no sample
	 * shows as a probe's doing. That is put at the least of these, which fit the benchmark.
	 */
	AFTERMATH_PERCENT_OF_PROBES = 8,
	AFTERMATH_PERCENT_OF_REST = 66,
	AFTERMATH_NANOSECONDS_FOR_HIT = 120,
	/* Sampling makes the time outside the probes at most so many times as long. */
	MOST_FOR_SWITCHES = 16,
	/* However few samples say so, the target itself runs for so many nanoseconds for each hit.
	 */
	LEAST_BETWEEN_HITS = 5,
};

static struct error *read_counts(int map, struct heap_costs *sums)
{
	int cpus = libbpf_num_possible_cpus();
	struct heap_costs *counts AUTO_FREE = NULL;
	TRY_ALLOCATE(counts, MAX(cpus, 1));
	if (cpus < 1 || bpf_map_lookup_elem(map, &(uint32_t){ 0 }, counts) != 0)
		return error_from_errno(errno, "cannot count the probes that fired");
	for (int cpu = 0; cpu < cpus; cpu++) {
		sums->hits += counts[cpu].hits;
		sums->time_in_programs += counts[cpu].time_in_programs;
		sums->samples += counts[cpu].samples;
		sums->samples_in_probes += counts[cpu].samples_in_probes;
		sums->samples_after_switch += counts[cpu].samples_after_switch;
	}
	return NULL;
}

static struct error *sample_thread(struct probe_meter *meter, uint32_t tid)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = SAMPLE_PERIOD,
					      .inherit = true };
	if (meter->events.count == MAX_SAMPLED_THREADS)
		return error_create("too many threads");
	int event AUTO_CLOSE = perf_event_open(&attributes, (int)tid, -1, 0);
	if (event < 0 && errno == ESRCH)
		return NULL;
	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, meter->program) != 0)
		return error_from_errno(errno, "cannot sample a thread");
	return VECTOR_PUSH(&meter->events, take_descriptor(&event));
}

static struct error *sample_all_threads(struct probe_meter *meter)
{
	MAP_FOR_EACH(entry, &meter->processes->by_pid) {
		const struct process *process = entry->pointer;
		if (!process_is_running(process))
			continue;
		MAP_FOR_EACH(thread, &process->running_threads)
			TRY(sample_thread(meter, thread->key));
	}
	return NULL;
}

/* Samples of only some threads would mislead, so after a failure hits go by their price. */
static void begin_spell(struct probe_meter *meter, uint64_t now)
{
	meter->spell = (struct spell){ .start_time = now };
	struct error *error AUTO_ERROR = sample_all_threads(meter);
	if (error)
		probe_meter_stop(meter);
}

void probe_meter_stop(struct probe_meter *meter)
{
	descriptors_close(&meter->events);
}

void probe_meter_update(struct probe_meter *meter)
{
	if (meter->events.count && clock_now() - meter->spell.start_time > LONGEST_SPELL)
		probe_meter_stop(meter);
}

/* Adds the samples to the spell, and returns the probes' share of the time. */
static double share_by_samples(struct spell *spell, const struct heap_costs *added, uint64_t time)
{
	uint64_t unsampled = MIN(added->time_in_programs, time - 1);
	double period = (double)(time - unsampled) / (double)added->samples;
	double in_probes = (double)unsampled + (double)added->samples_in_probes * period;
	/*
	 * The sampler's timer is set anew at each context switch, which in a virtual machine can
	 * take longer than a server's work on a request. The target's own time thus lies between
	 * what the samples show with and without those that follow a switch, and the geometric mean
	 * is taken.
	 */
	double most = (double)time - in_probes;
	double least = most - (double)added->samples_after_switch * period;
	double own = sqrt(MAX(most, 0) * MAX(least, most / MOST_FOR_SWITCHES));

	double aftermath =
		MIN(in_probes * AFTERMATH_PERCENT_OF_PROBES, own * AFTERMATH_PERCENT_OF_REST) / 100;
	aftermath = MIN(aftermath, (double)added->hits * AFTERMATH_NANOSECONDS_FOR_HIT);
	spell->samples += added->samples;
	spell->hits += added->hits;
	spell->in_probes += in_probes + aftermath;
	spell->own_time += own - aftermath;
	return (in_probes + aftermath) / (in_probes + own);
}

/* *has_grown says that the last spell no longer tells how large the share is. */
static double share_by_price(const struct spell *spell, uint64_t hits, uint64_t time,
			     bool *has_grown)
{
	double price = (spell->in_probes + USUAL_HIT_PRICE * USUAL_PRICE_WEIGHT) /
		       (double)(spell->hits + USUAL_PRICE_WEIGHT);
	double share = MIN(price * (double)hits / (double)time, 1);
	if (share <= LIGHT_SHARE)
		return share;
	double sampled =
		spell->samples ? spell->in_probes / (spell->in_probes + spell->own_time) : 0;
	*has_grown = share > sampled + SHARE_TOLERANCE;
	return *has_grown ? share : MIN(share, sampled);
}

static struct heap_costs counts_since(const struct heap_costs *before,
				      const struct heap_costs *after)
{
	struct heap_costs added = {
		.hits = after->hits - before->hits,
		.time_in_programs = after->time_in_programs - before->time_in_programs,
		.samples = after->samples - before->samples,
		.samples_after_switch = after->samples_after_switch - before->samples_after_switch,
	};
	/* A sample may come while the kernel copies the counts. */
	added.samples_in_probes =
		MIN(after->samples_in_probes - before->samples_in_probes, added.samples);
	return added;
}

/* Returns what the probes have cost since the last reading, and begins or ends a spell. */
static uint64_t measure(struct probe_meter *meter, const struct heap_costs *added, uint64_t now,
			uint64_t time, bool *is_provisional)
{
	struct spell *spell = &meter->spell;
	if (!added->hits || !time)
		return 0;
	bool has_grown = false;
	double share = added->samples ? share_by_samples(spell, added, time)
				      : share_by_price(spell, added->hits, time, &has_grown);

	bool is_busy = added->hits > (now - meter->time) / (SECOND / BUSY_RATE);
	uint64_t interval = has_grown ? SHORTEST_SPELL_INTERVAL : USUAL_SPELL_INTERVAL;
	if (added->samples && share <= LIGHT_SHARE) {
		/* The price does better here, once the sampling no longer adds to the time. */
		*is_provisional = true;
		if (spell->samples >= SAMPLES_FOR_PRICE)
			probe_meter_stop(meter);
	} else if (is_busy && !meter->events.count &&
		   (!spell->start_time || now - spell->start_time >= interval)) {
		begin_spell(meter, now);
		*is_provisional = meter->events.count;
	}
	return MIN((uint64_t)(share * (double)time),
		   time - MIN(time, added->hits * LEAST_BETWEEN_HITS));
}

struct error *probe_meter_read(struct probe_meter *meter, uint64_t target_time,
			       struct source_cost *cost)
{
	struct heap_costs counts = { 0 };
	TRY(read_counts(meter->map, &counts));
	struct heap_costs added = counts_since(&meter->counts, &counts);
	uint64_t now = clock_now();
	bool is_provisional = false;
	/* The first reading has the time from before the probes. */
	if (meter->time)
		meter->cost += measure(meter, &added, now, target_time - meter->target_time,
				       &is_provisional);
	meter->time = now;
	meter->target_time = target_time;
	meter->counts = counts;

	*cost = (struct source_cost){
		.processor_time = meter->cost,
		.count = counts.hits,
		.counted = "uprobe hits",
		.is_provisional = is_provisional,
		.advice = meter->heap_is_sampled
				  ? "--sample does not lessen that, but --via inject or --via "
				    "preload "
				    "does, where the target allows it"
				  : "record briefly with -d, or use --via inject or --via preload "
				    "where the target allows it",
	};
	return NULL;
}
