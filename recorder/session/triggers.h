/* When a flight recorder saves a trace by itself: --dump-every and --dump-at-rss. */
#pragma once

#include "recorder/pipeline/config.h"
#include "recorder/targets/processes.h"

/* A zeroed one is ready. Times count from the recording's start. */
struct triggers {
	uint64_t periods; /* that have passed */
	bool is_above; /* the RSS has had its dump, and has not fallen clearly since */
	uint64_t rss_dumped_at;
	uint64_t rss_pause; /* the least time from then until the next */
};

/* Each returns true once for each dump. Periods that have passed unseen count as one. */
bool triggers_period_ends(struct triggers *triggers, const struct output_config *config,
			  uint64_t time);
bool triggers_rss_is_reached(struct triggers *triggers, const struct output_config *config,
			     const struct processes *processes, uint64_t time);
