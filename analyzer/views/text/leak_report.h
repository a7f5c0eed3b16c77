/* The report of `reel leaks`. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/finding_changes.h"
#include "analyzer/models/leaked_caches.h"

struct leak_report {
	const struct profile *profile;
	const struct output *output;
	const struct finding_changes *baseline; /* or NULL */
	const char *memory_sentence; /* or NULL */
	uint64_t top; /* the length of each list; 0 leaves that to the list */
	bool lists_sites; /* in place of findings, in text */
	bool lists_objects;
	bool has_json_line; /* JSON takes one line, since more reports follow */
	bool shows_stacks; /* of findings */
	leaked_caches caches;
};

/* In leak_text.c: */

MUST_CHECK struct error *leak_report_write_text(const struct leak_report *report);

/* The function that called the allocator, or NULL. */
const char *allocating_function(const struct profile *profile, const struct profile_entry *entry);

/* Lists the lost memory that has no site, if there is any. */
MUST_CHECK struct error *leak_report_write_unrecorded(const struct leak_report *report);

/* A sentence that points to --scan or to `reel holders` where that would help, or NULL. */
const char *leak_report_advice(const struct leak_report *report);

static inline void leak_report_deinit(struct leak_report *report)
{
	vector_deinit(&report->caches);
}

static inline size_t leak_report_rows(const struct leak_report *report, size_t count, size_t usual)
{
	return MIN(count, report->top ?: usual);
}

/* In finding_text.c: */

MUST_CHECK struct error *leak_report_write_findings(const struct leak_report *report);

/* In leak_json.c: */

MUST_CHECK struct error *leak_report_write_json(const struct leak_report *report);
