/*
 * One cost by stack, ready to show: names resolved, allocator frames dropped, equal stacks merged,
 * suppressions applied, and with all that a reader should be told. Every report on stacks starts
 * here.
 */
#pragma once

#include "analyzer/models/analysis.h"
#include "analyzer/models/finding.h"
#include "analyzer/models/holder_tree.h"
#include "analyzer/models/scan_coverage.h"
#include "analyzer/models/shares.h"
#include "analyzer/models/strands.h"
#include "analyzer/playback/coverage.h"
#include "common/units.h"

struct profile_entry {
	uint32_t image; /* 0 for a kernel site that several processes share */
	uint32_t call; /* in the profile's symbols */
	uint32_t label; /* string: the command name for samples, the cache for slab, else 0 */
	uint32_t
		details; /* its index before the ranking, which `waits` and `entry_classes` go by */
	uint64_t value; /* in the profile's unit */
	uint64_t count; /* of samples or blocks */
	double variance; /* of the value, if that is an estimate */
	bool uncertain;
	/* Only for waits: */
	uint32_t waiter; /* of blocked time: the call of the program's own innermost frame */
	/* Only for leaks: */
	uint64_t oldest_age;
	uint32_t verdict; /* an index in the profile's */
	bool is_in_growth; /* its finding is growing */
	bool has_uncertain_loss; /* as its classes have */
};

typedef VECTOR(struct profile_entry) entry_list;

static inline bool entry_is_uncertain(const struct profile_entry *entry)
{
	return entry->uncertain || entry->has_uncertain_loss;
}

struct profile_object {
	uint64_t address;
	uint64_t size;
	uint64_t age;
	uint32_t entry;
	enum block_class block_class;
};

struct thread_time {
	uint32_t pid;
	uint32_t tid;
	uint32_t name; /* string */
	uint32_t title; /* string: its process's, if it is the main thread */
	bool never_ran; /* in the window */
	bool has_exact_time; /* else only the chance of sampling has shown it */
	uint64_t times[ACTIVITY_COUNT];
};

struct profile {
	const struct playback *playback;
	const struct symbols *symbols;
	enum cost cost;
	enum space space; /* SPACE_COUNT unless the cost is of memory */
	uint64_t older_than;
	enum unit unit;
	const char *unit_name; /* "bytes", "nanoseconds", "allocations", or the sampled event */

	/* Largest first; among leaks, the growing ones lead, and then those with lost blocks. */
	entry_list entries;
	VECTOR(struct profile_object) objects; /* if the query lists them; oldest first */
	finding_list findings; /* of leaks; the first to fix comes first */
	/* The same before any were joined, so that traces with and without scans compare. */
	finding_list separate_findings;

	/* Sums over the entries. */
	uint64_t value;
	uint64_t count;
	double variance;
	double growth; /* bytes a second, of the findings */
	uint64_t freed_at_shutdown; /* of their growth */
	struct classes classes;

	/* Only for samples and waits: */
	uint64_t times[ACTIVITY_COUNT];
	uint64_t sampled_value; /* the part of the value that is an estimate */
	uint64_t filtered_value; /* what --focus and --ignore have left out */
	VECTOR(struct thread_time) threads; /* if there are waits; the busiest come first */

	/* Only for leaks of the heap: */
	struct scan_coverage scans;
	struct holder_tree holders; /* zeroed without a scan */
	struct block_sum
		lost; /* with indirect and unrecorded blocks, but none that is suppressed */
	bool is_loss_estimated;
	/* Lost holders with unrecorded blocks, merged by title; those with the most come first. */
	VECTOR(struct holder) unrecorded_losses;

	uint64_t suppressed_bytes;
	uint64_t suppressed_blocks;
	uint64_t runtime_bytes; /* among those */
	uint64_t peak_time;
	bool estimated;
	bool saw_nothing; /* of a cost of memory: the selected processes had no allocation */
	bool misses_much; /* of what their RSS gained */
	bool is_running; /* not all of them had exited by the window's end */
	bool uncertain;
	struct coverage coverage;
	struct warnings warnings;
	struct strands strands; /* of leaks that are to be merged */
	struct shares shares; /* once they are */

	/* There can be millions of entries, so what they share or may all lack is kept here. */
	VECTOR(struct verdict) verdicts; /* each reason's number is the index of a bare one */
	VECTOR(struct wait_figures) waits;
	VECTOR(struct classes) entry_classes; /* without the unscanned bytes */
};

/* Only for leaks. */
static inline const struct verdict *entry_verdict(const struct profile *profile,
						  const struct profile_entry *entry)
{
	return &profile->verdicts.items[entry->verdict];
}

static inline bool entry_is_growing(const struct profile *profile,
				    const struct profile_entry *entry)
{
	return verdict_is_growing(entry_verdict(profile, entry));
}

static inline const struct wait_figures *entry_waits(const struct profile *profile,
						     const struct profile_entry *entry)
{
	static const struct wait_figures none;
	return profile->waits.count ? &profile->waits.items[entry->details] : &none;
}

static inline struct classes entry_classes(const struct profile *profile,
					   const struct profile_entry *entry)
{
	struct classes classes = { 0 };
	if (profile->entry_classes.count)
		classes = profile->entry_classes.items[entry->details];
	classes.bytes[CLASS_UNSCANNED] =
		entry->value - classes_lost(&classes) - classes_held(&classes);
	return classes;
}

/* The cost must have been wanted, and the trace played. The analysis owns the profile. */
MUST_CHECK struct error *profile_of(struct analysis *analysis, enum cost cost,
				    struct profile **profile);
void profile_destroy(struct profile *profile);

/* All steps at once: wants the cost, plays the trace, and creates the profile. */
MUST_CHECK struct error *profile_read(struct analysis *analysis, enum cost cost,
				      struct profile **profile);

static inline bool profile_is_merged(const struct profile *profile)
{
	return profile->shares.fleet;
}

static inline bool profile_has_scan(const struct profile *profile)
{
	return scan_coverage_count(&profile->scans);
}

/* A census has no entries, so the totals of its leaks are its scans'. */
static inline struct block_sum profile_leaked(const struct profile *profile)
{
	return playback_is_census(profile->playback)
		       ? sum_of_all(profile->scans.totals)
		       : (struct block_sum){ profile->value, profile->count };
}

/*
 * What the scans found to be held, without the departed processes. Like the loss, it has the
 * unrecorded blocks, unless the samples stand for them.
 */
static inline uint64_t profile_held(const struct profile *profile)
{
	return classes_held(&profile->classes) - profile->classes.departed +
	       (profile->estimated ? 0 : sum_of_held(profile->scans.unrecorded).bytes);
}

/* What the departed processes would add to that. */
static inline uint64_t profile_departed(const struct profile *profile)
{
	return profile->classes.departed +
	       (profile->estimated ? 0 : profile->scans.departed_unrecorded);
}

/* Whether most of the bytes are in lives that are too short to have a trend. */
bool findings_are_too_short(const struct profile *profile);

/* The margin of a value with this variance, which stands for `count` blocks if any. */
uint64_t profile_margin(const struct profile *profile, double variance, uint64_t count);

/* A value in the profile's unit: "3.8 MiB", "11.9 s", "1,002". */
struct unit_text profile_format(const struct profile *profile, uint64_t value);
