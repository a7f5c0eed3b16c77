/* Turns the options into what the playback and the models take, and opens the trace. */
#pragma once

#include "analyzer/commands/options.h"
#include "analyzer/models/profile.h"
#include "analyzer/models/timeline.h"

/* These borrow from the options. */
struct playback_input input_of(const struct options *options);
struct memory_query memory_query_of(const struct options *options);
struct timeline_query timeline_query_of(const struct options *options);

MUST_CHECK struct error *open_playback(const struct options *options, struct playback **playback);
MUST_CHECK struct error *open_analysis(const struct options *options, struct analysis **analysis);

/* That of --of; else cpu if it was recorded and no option is about memory; else leaked. */
enum cost chosen_cost(const struct options *options, const struct analysis *analysis);

/* Opens and plays the trace, for the chosen cost. */
MUST_CHECK struct error *read_profile(const struct options *options, struct analysis **analysis,
				      struct profile **profile);
