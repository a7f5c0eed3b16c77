/* Copies the selected part of a trace into a new one, which starts with the blocks live by then. */
#pragma once

#include "analyzer/edit/redaction.h"
#include "analyzer/playback/playback.h"
#include "format/live/checkpointer.h"
#include "format/writer.h"

enum cut_feature { CUT_REDACTS = 1, CUT_INDEXES = 2 };

struct cut {
	const struct playback *playback;
	uint64_t events; /* that were written, like the next */
	uint64_t blocks; /* of the checkpoints that reading starts or resumes at */
	uint64_t index_checkpoints;
	bool indexes;
	bool damaged; /* the new trace shows damage where the old one does */

	/* The rest is private. */
	bool redacts;
	struct trace_writer *writer;
	struct redaction redaction;
	struct checkpointer live;
	bool checkpoint_due; /* until the first event of the window, or after damage */
	uint64_t checkpoint_time;
	uint64_t since_checkpoint; /* allocations and frees */
	uint64_t flush_time;
	bool is_scan_earlier; /* the latest one's moment lies before the window */
};

/* Joins the playback as a consumer. The new trace is finished with its last batch. */
MUST_CHECK struct error *cut_init(struct cut *cut, struct playback *playback, unsigned features,
				  struct trace_sink sink);
void cut_deinit(struct cut *cut);
