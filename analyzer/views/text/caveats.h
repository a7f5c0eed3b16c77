/* How reports say their coverage and their warnings. */
#pragma once

#include "analyzer/emit/capture.h"
#include "analyzer/emit/json.h"
#include "analyzer/emit/output.h"
#include "analyzer/playback/coverage.h"

/* For a headline: "12.0 s, pid 4121 cache-server, no events lost". */
void coverage_write_text(const struct coverage *coverage, FILE *file);
MUST_CHECK struct error *capture_coverage(struct capture *capture, const struct coverage *coverage);

/* Ends a headline with the coverage, in brackets, and puts the warnings below it. */
void headline_finish(const struct coverage *coverage, const struct warnings *warnings,
		     const struct output *output);

/* The keys "from_ns", "to_ns", "complete" and "lost". */
void coverage_write_json(const struct coverage *coverage, struct json *json);

/* Says on standard error all that bears on a list of the events themselves. */
MUST_CHECK struct error *coverage_announce(const struct playback *playback);

/* As lines of a text report, and as the key "warnings". Loud ones also go to standard error. */
void warnings_write_text(const struct warnings *warnings, const struct output *output);
void warnings_write_json(const struct warnings *warnings, struct json *json);

/* Says those of at least this level on standard error, for formats with no place for them. */
void warnings_announce(const struct warnings *warnings, enum warning_level least);
