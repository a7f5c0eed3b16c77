/*
 * What a worker does for one module: it finds the files and looks the frames up in them.
 *
 * Its answer is a run of records, each a byte for its kind and then its fields. Numbers are
 * varints, and texts end with a NUL.
 */
#pragma once

#include "analyzer/symbols/debuginfo.h"
#include "analyzer/symbols/locate/search.h"

enum answer_kind {
	ANSWER_SOURCE, /* enum symbol_source, path */
	ANSWER_PROBLEM, /* text */
	ANSWER_SERVERS, /* a bit for each debuginfod server that failed */
	ANSWER_WARNING, /* text that is not about this module alone */
	/* frame id, count, then function, file and line for each location from the outermost */
	ANSWER_FRAME,
};

struct module_job {
	const struct search *search;
	const struct catalog *catalog;
	uint32_t module;
	const uint32_t *frames;
	size_t frame_count; /* 0 to only find the files */
	enum symbol_detail detail;
	bool use_servers;
	uint64_t failed_servers;
};

/* This is the worker_job for a struct module_job. */
MUST_CHECK struct error *module_job_run(void *job, struct buffer *answer);
