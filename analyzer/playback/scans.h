/*
 * The scans of the selected processes whose moments lie in the window, put together from their
 * records. A scan that lacks its end, or whose count is wrong, is left out.
 */
#pragma once

#include "analyzer/playback/playback.h"

/* Sums stop here, so that their differences fit a signed word whatever a trace claims. */
#define SCAN_SUM_LIMIT (UINT64_C(1) << 61)

enum {
	/* With these, a block may be called lost although the program can reach it. */
	SCAN_DOUBTS = SCAN_UNREADABLE | SCAN_DISTURBED | SCAN_HIDDEN_POINTERS,
	SCAN_UNCERTAINTIES = SCAN_DOUBTS | SCAN_AFTER_LOSS,
};

struct block_sum {
	uint64_t bytes;
	uint64_t blocks;
};

struct scan_run {
	uint64_t start;
	uint64_t end;
	uint32_t leader; /* the stack of the lost block that indirect ones hang from, or 0 */
	enum block_class block_class;
};

/* A record of sizes, types or holders. */
struct scan_row {
	enum scan_record record;
	uint32_t variant;
	uint32_t stack;
	uint32_t label;
	struct block_sum sum;
	uint64_t detail;
};

struct scan {
	uint32_t image;
	bool is_refusal; /* then only the moment, the occasion and the label are set */
	bool is_at_exit;
	uint32_t label; /* string: the runtime that hides pointers, or the reason for a refusal */
	uint64_t moment;
	uint64_t pause;
	uint64_t flags;
	uint64_t born_before; /* later blocks are unscanned */
	struct block_sum totals[CLASS_COUNT];
	struct block_sum unrecorded[CLASS_COUNT];
	uint64_t spaces[SCAN_SPACE_COUNT]; /* bytes; of the free chunks, the resident ones */

	VECTOR(struct scan_run) runs; /* by address; only a process's latest scan keeps them */
	VECTOR(struct scan_row) rows; /* only its first and its latest keep these */
};

typedef VECTOR(const struct scan *) scan_list;

/* Start with `{ .playback = playback }`. */
struct scans {
	const struct playback *playback;
	bool keeps_details; /* the runs and the rows */
	bool saw_any; /* scan or refusal, be it selected or not */
	VECTOR(struct scan) list; /* with the refusals, in the trace's order */

	/* The rest is private. */
	VECTOR(struct scan_links {
		/* Each is an index in `list`, plus one. */
		uint32_t first;
		uint32_t latest;
		uint32_t refusal;
	}) of_image;
	struct scan arriving; /* without an image between scans */
	uint64_t arrived;
};

void scans_deinit(struct scans *scans);

/* Takes an EVENT_SCAN. It moves the scans, so pointers to them last only until the next call. */
MUST_CHECK struct error *scans_follow(struct scans *scans, const struct event *event);

/* A consumer that does the same. */
MUST_CHECK struct error *scans_consume(void *context, const struct event_batch *batch);

/* These give NULL if there is none. A refusal no longer counts once a scan has followed it. */
const struct scan *scans_first(const struct scans *scans, uint32_t image);
const struct scan *scans_latest(const struct scans *scans, uint32_t image);
const struct scan *scans_refusal(const struct scans *scans, uint32_t image);

/* Frees the runs of a process whose blocks have been given their classes. */
void scans_drop_runs(struct scans *scans, uint32_t image);

/* The run that has a live block which was born at this time, or NULL if it is unscanned. */
const struct scan_run *scan_find_run(const struct scan *scan, uint64_t address, uint64_t born);

/* Whether the trace has scans in place of allocations. */
bool playback_is_census(const struct playback *playback);

/* The error for a report that cannot do without a scan. */
MUST_CHECK struct error *scans_error_of_none(const struct scans *scans);

const char *block_class_name(enum block_class block_class);

static inline void scan_sum_add(uint64_t *sum, uint64_t added)
{
	*sum = MIN(*sum + MIN(added, SCAN_SUM_LIMIT), SCAN_SUM_LIMIT);
}

static inline void block_sum_add(struct block_sum *sum, struct block_sum added)
{
	scan_sum_add(&sum->bytes, added.bytes);
	scan_sum_add(&sum->blocks, added.blocks);
}

/* What is left of the whole without the part, or nothing. */
static inline struct block_sum block_sum_less(struct block_sum whole, struct block_sum part)
{
	return (struct block_sum){ whole.bytes - MIN(whole.bytes, part.bytes),
				   whole.blocks - MIN(whole.blocks, part.blocks) };
}

static inline bool class_is_lost(enum block_class block_class)
{
	return block_class == CLASS_LOST || block_class == CLASS_INDIRECT;
}

static inline enum block_class class_of_variant(unsigned variant)
{
	return variant < CLASS_COUNT ? variant : CLASS_UNSCANNED;
}

static inline struct block_sum sum_of_all(const struct block_sum by_class[CLASS_COUNT])
{
	struct block_sum sum = { 0 };
	for (int index = 0; index < CLASS_COUNT; index++)
		block_sum_add(&sum, by_class[index]);
	return sum;
}

static inline struct block_sum sum_of_lost(const struct block_sum by_class[CLASS_COUNT])
{
	struct block_sum sum = by_class[CLASS_LOST];
	block_sum_add(&sum, by_class[CLASS_INDIRECT]);
	return sum;
}

static inline struct block_sum sum_of_held(const struct block_sum by_class[CLASS_COUNT])
{
	struct block_sum sum = by_class[CLASS_REACHABLE];
	block_sum_add(&sum, by_class[CLASS_POSSIBLE]);
	return sum;
}
