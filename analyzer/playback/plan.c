#include "analyzer/playback/plan.h"

#include <sched.h>
#include <sys/resource.h>

#include "format/decoder_pool.h"

/* A checkpoint tells less than the events before it, so it must spare about a million of them. */
enum { LEAST_SPARED_BYTES = 4 << 20 };

/* The threads beyond two get at most an eighth of the memory that the command may use. */
static unsigned count_decoding_threads(void)
{
	cpu_set_t cpus;
	struct rlimit memory = { RLIM_INFINITY, RLIM_INFINITY };
	getrlimit(RLIMIT_DATA, &memory);
	unsigned cores =
		sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
	return cores > 1 ? MIN(cores, 2 + memory.rlim_cur / 8 / DECODER_THREAD_MEMORY) : 0;
}

struct reading_plan plan_reading(const struct playback *playback)
{
	kind_set reaching_back = kinds_with(IS_WAIT) | KIND(EVENT_SCAN);
	bool wants_blocks = playback->outside_kinds & kinds_with(IS_MEMORY);
	return (struct reading_plan){
		.from = playback->selection.from,
		.to = playback->selection.to,
		.earlier_kinds = playback->outside_kinds | kinds_with(IS_INCIDENT | IS_LIFECYCLE),
		.later_kinds = (playback->outside_kinds & reaching_back) | kinds_with(IS_INCIDENT),
		.checkpoint_before = wants_blocks ? playback->selection.from : 0,
		.least_spared = LEAST_SPARED_BYTES,
		.threads = count_decoding_threads(),
		.checks_outlines = playback->checks_outlines,
	};
}
