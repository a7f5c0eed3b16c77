/* What a trace says about its recording as a whole. Every segment repeats it. */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"
#include "format/catalog.h"
#include "format/event.h"

enum { FORMAT_VERSION = 1, LABELS_MAX = 64 };

/* Readers know a file that is not its recording's last by this reason, so the text is fixed. */
#define END_REASON_CONTINUES "the recording goes on in the next file"

/* Texts are strings of the catalog. A list is one string with a newline between its items. */
struct trace_header {
	/* The id is random. A recording's files share it, but a rewritten copy gets another. */
	uint64_t recording_id;
	uint64_t wall_clock_start; /* of time 0, in nanoseconds since 1970 UTC */
	uint64_t monotonic_start; /* the same moment on CLOCK_MONOTONIC */
	uint64_t time_resolution; /* event times are multiples of it; at least 1 */
	uint64_t sources; /* enum source */
	/*
	 * This is 0 if every allocation was kept. Otherwise a heap, slab or page block of s bytes
	 * was kept with probability min(1, max(s, 1) / sample_interval). Mappings are always kept.
	 */
	uint64_t sample_interval;
	uint64_t cpu_frequency; /* samples a second */
	uint64_t page_size;
	uint64_t cpu_count;
	uint64_t redacted; /* 1 if names and addresses of the recorded machine were removed */
	uint32_t recorder; /* name and version */
	uint32_t host;
	uint32_t kernel;
	uint32_t architecture;
	uint32_t command; /* the recorder's own arguments, quoted for a shell */
	uint32_t heap_method; /* "preload", "inject", "uprobe" or "census", as the trace begins */
	uint32_t cpu_event; /* in perf's names */
	uint32_t counters; /* list: what the readings of a snapshot are, in order */
	/* list: counters that were asked for but could not be opened */
	uint32_t unavailable_counters;
	uint32_t counted_functions; /* list: the labels of snapshots, called or not */
	uint64_t cpu_period; /* if that was fixed; the frequency is then 0 */
	uint64_t shortest_exact_wait; /* shorter waits were sampled */
	uint64_t has_python_objects; /* 1 if the heap has the blocks of Python's own allocator */
	uint32_t labels; /* list: KEY=VALUE; see trace_header_labels */
};

/* What --label gave, in its order. No key is empty or comes twice. */
struct labels {
	unsigned count;
	struct label {
		uint32_t key; /* both are strings of the catalog */
		uint32_t value;
	} items[LABELS_MAX];
};

MUST_CHECK struct error *trace_header_labels(const struct trace_header *header,
					     struct catalog *catalog, struct labels *labels);

/* Both must have their texts in one catalog. */
bool trace_headers_are_equal(const struct trace_header *left, const struct trace_header *right);

/* These convert between a header and the payload of a segment's first chunk. */
void trace_header_encode(const struct trace_header *header, const struct catalog *catalog,
			 struct buffer *payload);
MUST_CHECK struct error *trace_header_decode(struct cursor payload, struct catalog *catalog,
					     struct trace_header *header);
