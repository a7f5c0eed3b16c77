/* How much of the selected processes' heaps the scans have seen, and how sure they are. */
#pragma once

#include "analyzer/models/heap.h"
#include "analyzer/playback/coverage.h"

/* A zeroed one is that of a trace without scans. */
struct scan_coverage {
	scan_list scans; /* the latest of each process */
	uint64_t merged; /* in a merged profile, only their number is kept */
	uint64_t unscanned; /* processes that needed a scan, and have neither one nor a refusal */
	uint64_t refused; /* processes whose latest attempt was refused */
	uint64_t flags; /* of any of the scans */
	uint64_t common_flags; /* of all of them */
	bool found_blocks; /* inherited ones too, so the allocator is a known one */
	bool is_at_exit; /* all of them are */
	/*
	 * If some scanned processes run on at the window's end, these are the images of the others.
	 * What they lost counts, but what they held is no longer anyone's memory.
	 */
	struct map departed;
	uint64_t departed_bytes; /* that they had not lost */
	uint64_t departed_unrecorded; /* among those */
	uint32_t largest_departed; /* an image */
	/* Neither of these has those bytes, or what a process inherited: */
	struct block_sum totals[CLASS_COUNT];
	struct block_sum unrecorded[CLASS_COUNT]; /* as far as scan_counts_unrecorded says */
	bool has_sure_unrecorded_loss; /* in a scan without SCAN_DOUBTS */
};

/*
 * Takes a zeroed struct, and a heap that was played with HEAP_LEAKS. What is live at an exec is no
 * leak, so a report on leaks leaves out the scans of such images.
 */
MUST_CHECK struct error *scan_coverage_assess(struct scan_coverage *coverage,
					      const struct heap *heap, bool is_of_leaks,
					      struct warnings *warnings);

/* Takes back those of coverage_assess's warnings that a walk of every heap has made untrue. */
MUST_CHECK struct error *scan_coverage_amend(const struct scan_coverage *scans,
					     struct coverage *coverage, struct warnings *warnings);

/* Says that a report leaves out so many bytes of the departed processes, unless that is 0. */
MUST_CHECK struct error *scan_coverage_warn_of_departed(const struct scan_coverage *coverage,
							const struct playback *playback,
							uint64_t bytes, struct warnings *warnings);

/* Says what limits these scans. */
MUST_CHECK struct error *scans_warn_of_flags(const struct playback *playback,
					     const scan_list *scans, struct warnings *warnings);

/* Whether the scan's unrecorded blocks may be the process's own, and from within the window. */
bool scan_counts_unrecorded(const struct playback *playback, const struct scan *scan);

/* Why "nothing is lost" would not be proved, or NULL. */
const char *scan_coverage_flaw(const struct scan_coverage *coverage);

static inline uint64_t scan_coverage_count(const struct scan_coverage *coverage)
{
	return coverage->scans.count + coverage->merged;
}

static inline bool scan_coverage_is_uncertain(const struct scan_coverage *coverage)
{
	return coverage->flags & SCAN_UNCERTAINTIES;
}

static inline void scan_coverage_deinit(struct scan_coverage *coverage)
{
	vector_deinit(&coverage->scans);
	map_deinit(&coverage->departed);
}
