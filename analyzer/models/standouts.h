/*
 * Finds the hosts and labels whose recordings have far more of a finding than the others. The
 * difference must be large, more than sampling explains, and for a label, one that labels given out
 * at random would rarely show.
 */
#pragma once

#include "analyzer/models/fleet.h"
#include "analyzer/models/shares.h"

enum measure { MEASURE_BYTES, MEASURE_RATE, MEASURE_COUNT };

/* Which recordings could have shown a finding. Some may be too short to have a rate. */
struct populations {
	const struct fleet *fleet;
	struct population {
		uint32_t recordings;
		id_list by_trait;
		uint32_t tested; /* the traits that some have and some lack, with two recordings */
		double step; /* the most that one sample adds to a recording's measure */
	} of[MEASURE_COUNT];
};

/* Takes a zeroed struct. */
MUST_CHECK struct error *populations_init(struct populations *populations,
					  const struct shares *shares);
void populations_deinit(struct populations *populations);

/* Takes a finding's shares by recording. */
MUST_CHECK struct error *spread_init(struct spread *spread, const struct populations *populations,
				     const share_list *shares, bool grows);
