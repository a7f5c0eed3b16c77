/*
 * What a recording hands on of its findings when it is merged with others. A *strand* is the sites
 * that share their own line and its caller. Those whose blocks were all freed are among them, since
 * without them the few samples of a cache that turns over would all seem to stay.
 */
#pragma once

#include "analyzer/models/evidence.h"
#include "common/intern.h"

struct strand {
	uint32_t line; /* the places of the two calls */
	uint32_t caller_line;
	/* Not part of the strand's identity: */
	uint32_t call;
	uint32_t caller;
	/* Since the warm-up, in processes that had blocks before the recording and have an RSS. */
	double unchecked_rise;
};

struct strands {
	struct intern_table table;
	id_list of_entry; /* by the entry's `details` */
	/* Only if the recording is sampled: */
	VECTOR(struct evidence) evidence; /* by strand */
	double rss_rise; /* of those processes */
};

static inline void strands_deinit(struct strands *strands)
{
	intern_table_deinit(&strands->table);
	vector_deinit(&strands->of_entry);
	vector_deinit(&strands->evidence);
}
