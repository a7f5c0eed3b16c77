/* reel-record's command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"
#include "recorder/sources/counters/request.h"

enum heap_method { VIA_DEFAULT, VIA_UPROBE, VIA_PRELOAD };

struct options {
	/* What: */
	unsigned sources; /* enum source */
	enum heap_method via;
	unsigned obstacle; /* to preloading into the command; choose_heap_method finds it */
	uint64_t sample_interval; /* 0 keeps every allocation */
	uint64_t cpu_frequency;
	const char *cpu_event; /* or NULL for the best there is */
	count_requests counted;
	VECTOR(const char *) counter_lists;

	/* Whom: */
	char *const *command; /* or NULL */
	VECTOR(uint32_t) pids;
	const char *cgroup; /* the path of its folder, or NULL */
	bool all;
	const char *user;

	/* Where to, and how: */
	const char *output;
	uint64_t duration; /* 0 for no limit */
	uint64_t max_size; /* 0 for no limit */
	uint64_t rotate_size; /* 0 for one file */
	/* At most one is set, for a flight recorder: */
	uint64_t keep_duration;
	uint64_t keep_size;
	uint64_t time_resolution;
	bool perf_buffers;
	uint64_t buffer_size; /* 0 for the default */

	enum { ACTION_RECORD, ACTION_CHECK, ACTION_HELP, ACTION_VERSION } action;
	char *const *arguments; /* all of them, for the trace's header */
};

MUST_CHECK struct error *options_parse(struct options *options, char *const *arguments);
void options_deinit(struct options *options);
void options_print_help(void);

/* Whether the targets are picked from all of the machine's processes, as they come. */
static inline bool options_machine_wide(const struct options *options)
{
	return options->all || options->cgroup;
}

static inline bool options_keep(const struct options *options)
{
	return options->keep_duration || options->keep_size;
}
