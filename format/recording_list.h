/*
 * Sorts files and folders into recordings, so that none is counted twice. The result does not
 * depend on the order of the paths.
 */
#pragma once

#include "common/intern.h"
#include "common/lists.h"
#include "common/warnings.h"

struct recording {
	uint64_t id;
	uint64_t wall_clock_start;
	uint64_t monotonic_start;
	uint64_t sources;
	uint64_t size; /* of its files, in bytes */
	const char *name; /* for messages */
	text_list paths; /* for trace_reader_open; in alphabetical order, and at least one */
};

/* A zeroed list is empty. */
struct recording_list {
	VECTOR(struct recording) recordings; /* by their starts, and then by their ids */
	/* A loud one names each file that cannot be read, and a remark says what is passed over. */
	struct warnings warnings;
	size_t unreadable; /* files and folders */
	struct string_table names; /* private */
};

/*
 * A folder that is named as a flight recorder's is one. Any other is walked, without its
 * hidden files; what is no trace there is passed over unless it has .reel in its name. Of a
 * recording and its cut, symbolized or redacted copies, only the largest is listed. Fails if there
 * is none.
 */
MUST_CHECK struct error *recording_list_init(struct recording_list *list, const char *const *paths,
					     size_t count);
void recording_list_deinit(struct recording_list *list);
