/* Adds up the profiles of one cost, one recording at a time. */
#pragma once

#include "analyzer/models/fleet.h"
#include "analyzer/models/merged_findings.h"
#include "analyzer/models/merged_warnings.h"

struct merger {
	struct fleet *fleet;
	struct profile *profile;
	struct intern_table keys; /* of its entries */
	struct merged_findings findings;
	struct merged_warnings warnings;
	char *first_reason; /* for which a recording was passed over */
	size_t passed_over;
};

MUST_CHECK struct error *merger_create(struct fleet *fleet, enum cost cost, struct merger **merger);
void merger_destroy(struct merger *merger);

/* The profile is that of the fleet's latest member. For COST_GROWING, it is one of COST_LEAKED. */
MUST_CHECK struct error *merger_add(struct merger *merger, const struct profile *part,
				    struct call_copier *copier);

/* For a recording that lacks the cost, the window or the command. */
MUST_CHECK struct error *merger_pass_over(struct merger *merger, const char *reason);

/* Hands the profile on, also if it then fails, as it does when no recording has the cost. */
MUST_CHECK struct error *merger_finish(struct merger *merger, struct profile **profile);
