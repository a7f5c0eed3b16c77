/* The findings of many recordings, added up by the names of their functions. */
#pragma once

#include "analyzer/models/merged_trend.h"
#include "analyzer/models/profile.h"
#include "analyzer/symbols/copies.h"

struct merged_strand {
	uint32_t finding;
	uint32_t line; /* places, as in a strand */
	uint32_t caller_line;
	/* Not part of the strand's identity: */
	uint32_t caller;
	uint64_t weight;
};

struct merged_findings {
	struct profile *profile;
	struct string_table names; /* a finding has the id of its name */
	VECTOR(struct merged_finding {
		struct finding sum; /* its calls are those of the weightiest part */
		bool is_present; /* else only strands have this name, and their blocks are freed */
		bool part_grows;
		uint64_t part_weight;
		struct merged_trend trend;
	}) list;
	struct intern_table strands;
	id_list latest_strands; /* by those of the latest recording */
	VECTOR(struct merged_site {
		uint32_t strand;
		uint64_t largest; /* of its parts */
	}) sites; /* by the `details` of the profile's entries, as are its verdicts */
	double rss_rise;
};

void merged_findings_init(struct merged_findings *merged, struct profile *profile);
void merged_findings_deinit(struct merged_findings *merged);

/* First the findings of a recording, and then each of its entries, as a part of the one at `id`. */
MUST_CHECK struct error *merged_findings_add(struct merged_findings *merged, uint32_t member,
					     const struct profile *part,
					     struct call_copier *copier);
MUST_CHECK struct error *merged_findings_add_site(struct merged_findings *merged, uint32_t id,
						  const struct profile *part,
						  const struct profile_entry *entry);

static inline uint32_t merged_findings_strand(const struct merged_findings *merged,
					      const struct profile *part,
					      const struct profile_entry *entry)
{
	return merged->latest_strands.items[part->strands.of_entry.items[entry->details]];
}

/* Gives the findings and the entries their verdicts. COST_GROWING keeps only what grows. */
MUST_CHECK struct error *merged_findings_judge(struct merged_findings *merged);

/* Puts the findings into the profile, once its entries are ranked. */
MUST_CHECK struct error *merged_findings_list(struct merged_findings *merged);
