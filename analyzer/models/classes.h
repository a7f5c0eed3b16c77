/* The live bytes of a site, a finding or a report, by what the scans say of them. */
#pragma once

#include "analyzer/playback/scans.h"

struct classes {
	uint64_t bytes[CLASS_COUNT];
	uint64_t departed; /* of the held bytes, those of processes that have left the others behind
			    */
	double lost_blocks; /* with the indirect ones, and weighed for sampling */
	bool has_sure_loss; /* in a scan without SCAN_DOUBTS */
	bool has_uncertain_loss; /* in a scan with SCAN_UNCERTAINTIES */
};

static inline void classes_add(struct classes *sum, const struct classes *added)
{
	for (int index = 0; index < CLASS_COUNT; index++)
		sum->bytes[index] += added->bytes[index];
	sum->departed += added->departed;
	sum->lost_blocks += added->lost_blocks;
	sum->has_sure_loss |= added->has_sure_loss;
	sum->has_uncertain_loss |= added->has_uncertain_loss;
}

static inline bool classes_have_loss(const struct classes *classes)
{
	return classes->lost_blocks > 0;
}

static inline uint64_t classes_lost(const struct classes *classes)
{
	return classes->bytes[CLASS_LOST] + classes->bytes[CLASS_INDIRECT];
}

/* A pointer into the middle of a block is the normal way to hold it in many programs. */
static inline uint64_t classes_held(const struct classes *classes)
{
	return classes->bytes[CLASS_REACHABLE] + classes->bytes[CLASS_POSSIBLE];
}
