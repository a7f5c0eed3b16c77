/*
 * The way into the trace: the header and catalog that events refer to, the order that they pass
 * through, and the incidents (warnings, gaps and loss). Times are the recorder's clock.
 */
#pragma once

#include "common/map.h"
#include "format/live/checkpointer.h"
#include "recorder/pipeline/order.h"

#define LOSS_OF_ORPHANS "their process was not known to the recorder"

/* An incident names its process by one of its threads in the catalog, or else by this. */
enum { EVERY_PROCESS = 0 };

struct pipeline {
	struct catalog catalog;
	struct trace_header header;
	struct order order;
	const struct checkpointer *live; /* after the events that have gone out; or NULL */

	struct map warnings; /* the first few different texts, as string ids */
	void (*on_warning)(const char *text); /* or NULL; called as each of those is added */
	uint64_t gaps;
	uint64_t scans;
	bool lacks_heap_calls; /* some of an allocator's functions go unseen, or all by now */
	uint64_t lost; /* events */
	struct map lost_by_reason; /* by its string id, which is 0 for a buffer that was full */
	bool lacked_room; /* some source's buffer was full or close to it, which may explain loss */
};

void pipeline_deinit(struct pipeline *pipeline);

void pipeline_mark_rows(const struct pipeline *pipeline, struct catalog_marks *marks);

/* Records a warning, which the reports on these sources repeat. */
MUST_CHECK struct error *pipeline_warn(struct pipeline *pipeline, unsigned sources, uint32_t thread,
				       const char *format, ...) PRINTF_LIKE(4, 5);

/* Records a warning for all reports, which the caller has told the user in other words. */
MUST_CHECK struct error *pipeline_add_note(struct pipeline *pipeline, const char *text);

/* Records a span in which an unknown number of events went unseen. */
MUST_CHECK struct error *pipeline_add_gap(struct pipeline *pipeline, unsigned sources,
					  uint32_t thread, uint64_t from, uint64_t to,
					  const char *reason);

/* Records that `count` events were dropped. An empty reason stands for a buffer that was full. */
MUST_CHECK struct error *pipeline_add_loss(struct pipeline *pipeline, unsigned sources,
					   uint32_t thread, uint64_t from, uint64_t to,
					   uint64_t count, const char *reason);
