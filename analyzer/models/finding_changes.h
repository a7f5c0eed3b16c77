/* The findings of two traces, matched by function names so that different builds compare. */
#pragma once

#include "analyzer/models/profile.h"

enum side { BEFORE, AFTER, SIDES };

/* All findings of one function. */
struct finding_change {
	const char *function;
	uint64_t bytes[SIDES];
	uint64_t growing_bytes[SIDES]; /* the part of those in growing findings */
	double rate[SIDES];
	bool is_growing[SIDES];
	bool outlasts_shutdown[SIDES]; /* some of that growth */
	bool is_present[SIDES];
	bool may_be_lost[SIDES];
	double variance[SIDES];
	bool uncertain;
};

struct finding_changes {
	struct string_table names;
	VECTOR(struct finding_change) rows; /* by name */
	id_list row_of_finding; /* for the separate findings after */
	/* There was lost memory without a site before too, and of each type that it has after. */
	bool excuses_unrecorded;
};

/* A part of a string. */
struct matched_name {
	const char *text;
	size_t length;
};

/*
 * The name by which --merge matches findings across builds: that of the call's function, without a
 * compiler's suffix. It adds up the `separate_findings` whose `call` has the same.
 */
struct matched_name matched_name_of(const struct symbols *symbols, uint32_t call);

/* Takes a zeroed struct, and profiles of a cost of leaks. */
MUST_CHECK struct error *finding_changes_init(struct finding_changes *changes,
					      struct profile *const profiles[SIDES]);
void finding_changes_deinit(struct finding_changes *changes);

static inline const struct finding_change *finding_change_of(const struct finding_changes *changes,
							     size_t separate_finding)
{
	return &changes->rows.items[changes->row_of_finding.items[separate_finding]];
}

/* Whether a finding after, of this function, is no worse in kind than what was before. */
bool finding_change_excuses(const struct finding_change *change, const struct finding *finding);

/* Whether each function of a finding after was there before, growing or lost as it is now. */
bool finding_is_in_baseline(const struct finding_changes *changes, const struct profile *after,
			    const struct finding *finding);

/* How long the profile's window is. Leaks also have the time that a checkpoint stands for. */
uint64_t profile_length(const struct profile *profile);

/* Whether the two windows differ by more than a tenth. */
bool lengths_differ(struct profile *const profiles[SIDES]);

/*
 * The factor that brings what builds up with time before to the length after. It is 1 if both
 * programs ran to their end, since they have then done the same work however long it took.
 */
double scale_of_before(struct profile *const profiles[SIDES]);

/* How much more the function would have held before, had its growth gone on for as long. */
static inline double finding_change_of_length(const struct finding_change *change, double scale)
{
	return (scale - 1) * (double)change->growing_bytes[BEFORE];
}

/* How far chance may take a change from 0. `step` is what one sample adds, or 1 for bytes. */
uint64_t change_margin(struct profile *const profiles[SIDES], const double variances[SIDES],
		       double scale, double step);

/* What the functions hold beyond what they did before, as far as sampling cannot explain it. */
uint64_t finding_changes_new_bytes(const struct finding_changes *changes,
				   struct profile *const profiles[SIDES]);
