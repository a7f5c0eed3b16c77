/* Judges a subject's blocks, and finds their holders. It may run on any thread. */
#pragma once

#include "format/live/checkpointer.h"
#include "recorder/sources/scan/holders.h"
#include "recorder/sources/scan/types.h"

struct scan_analysis {
	struct scanned_blocks blocks;
	struct types types;
	struct graph graph; /* in the end, only its roots */
	struct forest forest; /* in the end, only its classes */
	struct holders holders;
	uint32_t *leaders; /* by block: for an indirect one, the stack of the lost one above it */
	event_vector census; /* records whose labels are numbers in `types` */
};

/* `blocks` must have been walked. It uses up the subject's snapshot. */
MUST_CHECK struct error *scan_analysis_run(struct scan_analysis *analysis, struct subject *subject);
void scan_analysis_deinit(struct scan_analysis *analysis);
