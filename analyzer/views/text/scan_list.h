/* The scans and refusals that `reel info` lists. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/models/scan_refusals.h"

/* For the text, which sums up the refusals that share a reason. A zeroed one can be released. */
struct scan_lines {
	struct intern_table refusals; /* of refusal_group */
	VECTOR(struct scan_line {
		const struct scan *scan;
		const struct refusal_group *sum; /* or NULL; the sums come first */
	}) list;
};

MUST_CHECK struct error *scan_lines_init(struct scan_lines *lines, const struct scans *scans);
void scan_lines_deinit(struct scan_lines *lines);

/* Both write the first `count` of them. */
void scan_lines_write(const struct scan_lines *lines, const struct catalog *catalog, size_t count,
		      FILE *file);
void scan_list_write_json(const struct scans *scans, size_t count, struct json *json);
