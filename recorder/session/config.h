/* What to record, of whom, and where to. Nothing changes it once it is made. */
#pragma once

#include <unistd.h>

#include <signal.h>

#include "recorder/pipeline/config.h"
#include "recorder/sources/counters/config.h"
#include "recorder/sources/cpu/config.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/off_cpu/config.h"
#include "recorder/sources/scan/config.h"
#include "recorder/targets/config.h"

struct record_config {
	unsigned sources; /* enum source */
	enum heap_method via; /* as asked for; choose_heap_method has the last word */
	uint64_t sample_interval; /* 0 keeps every allocation */
	bool python_objects;
	double max_overhead; /* in percent; 0 for no limit */
	struct cpu_config cpu;
	struct off_cpu_config off_cpu;
	struct counters_config counters;
	struct scan_config scan;
	struct target_config target;
	struct output_config output;
	VECTOR(const char *) labels; /* KEY=VALUE */
	uint64_t duration; /* 0 for no limit */
	uint64_t time_resolution;
	bool perf_buffers;
	uint64_t buffer_size; /* 0 for the default */
	char *const *arguments; /* the recorder's own, for the trace's header */
};

/* Whether SIGUSR1 has something to do. */
static inline bool config_saves_on_request(const struct record_config *config)
{
	return output_has_series(&config->output) || config->scan.is_wanted;
}

/* A request for a trace never goes to the command, since SIGUSR1 kills most programs. */
static inline bool config_forwards(const struct record_config *config, int signal)
{
	return config->target.forwards_signals &&
	       !(signal == SIGUSR1 && config_saves_on_request(config));
}

/* What to add to a message that recording goes on. */
static inline const char *config_way_to_end(const struct record_config *config)
{
	return config->duration || !isatty(STDERR_FILENO) ? "" : "; Ctrl-C ends it";
}
