/* What every report on a profile says first. */
#pragma once

#include "analyzer/models/profile.h"
#include "analyzer/views/text/caveats.h"

/* The answer in a sentence: "3.8 MiB in 1,002 blocks was never freed". */
MUST_CHECK struct error *profile_headline(const struct profile *profile, struct buffer *text);

/* The headline with its circumstances, and the warnings. */
MUST_CHECK struct error *profile_write_heading(const struct profile *profile,
					       const struct output *output);
void profile_write_heading_with(const struct profile *profile, const char *headline,
				const struct output *output);

/* The keys that say what was measured and how well, from "of" to "warnings". */
void profile_write_json_keys(const struct profile *profile, struct json *json);

/* Begins a document with the keys "total" and "count", and then those. */
struct json profile_begin_json(const struct profile *profile, FILE *file);

/* The margin of an estimate, or null for an exact figure. */
void profile_write_json_margin(const struct profile *profile, struct json *json, const char *key,
			       double variance, uint64_t count);
