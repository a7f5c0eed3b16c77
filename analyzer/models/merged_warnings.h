/*
 * The warnings of many recordings. Each file that is damaged or cut is named. Other warnings that
 * differ only in their figures are said once, with how many recordings have them.
 */
#pragma once

#include "analyzer/models/profile.h"

/* A zeroed one is empty. */
struct merged_warnings {
	struct string_table shapes;
	VECTOR(struct alike_warnings {
		struct warning first;
		const char *name; /* of its recording */
		const char *latest_name;
		size_t recordings;
	}) by_shape;
};

/* The name of the profile's playback must last. */
MUST_CHECK struct error *merged_warnings_add(struct merged_warnings *merged,
					     const struct profile *part);
MUST_CHECK struct error *merged_warnings_finish(const struct merged_warnings *merged,
						struct warnings *warnings);
void merged_warnings_deinit(struct merged_warnings *merged);

/* Adds a recording's warning so that it starts with its name, and says how many others have it. */
MUST_CHECK struct error *warnings_add_named(struct warnings *warnings, const char *name,
					    const struct warning *warning, size_t others);
