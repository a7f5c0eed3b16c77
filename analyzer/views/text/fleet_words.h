/* What reports say of merged recordings. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/models/fleet.h"
#include "analyzer/models/profile.h"

/* NULL unless the profile is merged. */
static inline const struct spread *finding_spread(const struct profile *profile,
						  const struct finding *finding)
{
	return profile_is_merged(profile) ? &profile->shares.findings.items[finding->parts.items[0]]
					  : NULL;
}

/* A host's part in a finding's growth, or if there is none, in its bytes. It is from 0 to 1. */
double share_of_finding(const struct finding *finding, const struct finding_share *share);

/* "seen growing on 42 of 50 hosts: web-3 12%, web-7 9%, web-1 8% and 39 more" */
void finding_put_hosts(const struct profile *profile, const struct finding *finding,
		       struct buffer *text);

/* "only with version=2.1: in 20 of its 25 recordings, and in none of the 25 others" */
void standout_put(const struct fleet *fleet, const struct finding *finding,
		  const struct standout *standout, struct buffer *text);

/* A finding's keys "name", "hosts", "shares" and "stands_out". */
void spread_write_json(const struct profile *profile, const struct finding *finding,
		       struct json *json);

/* The keys "unreadable" and "recordings". */
void fleet_write_json(const struct profile *profile, struct json *json);
