/* What the files that make a profile share. Nothing else includes this. */
#pragma once

#include "analyzer/models/own_frames.h"
#include "analyzer/models/site_group.h"

struct builder {
	struct analysis *analysis;
	struct profile *profile;
	struct intern_table keys; /* of the groups, while these are gathered */
	struct site_groups groups;
	struct own_frames own;
	/* Only with a scan: */
	struct map site_by_stack; /* by image and stack */
	VECTOR(bool) is_share_suppressed;
};

static inline struct site_group *group_at(const struct builder *builder, uint32_t id)
{
	return &builder->groups.list.items[id];
}

/* NULL if the site is suppressed, or has no bearing on the profile. */
static inline struct site_group *group_of_site(const struct builder *builder, uint32_t site)
{
	uint32_t group = builder->groups.of_site.items[site].group;
	return group ? group_at(builder, group - 1) : NULL;
}

/* NULL unless the process was scanned and has such a site. The value is the site's id. */
static inline const struct map_entry *find_site(const struct builder *builder, uint32_t image,
						uint32_t stack)
{
	return map_find(&builder->site_by_stack, (uint64_t)image << 32 | stack);
}

static inline struct profile_entry *group_entry(const struct builder *builder,
						const struct site_group *group)
{
	return site_group_entry(&builder->groups, group);
}

struct group_key {
	uint32_t owner;
	uint32_t call;
	uint32_t label;
};

/* profile.c: finds or adds a group and its entry. */
MUST_CHECK struct error *builder_find_group(struct builder *builder, struct group_key key,
					    uint32_t image, uint32_t *id);

/* Whether a pattern suppresses the site. */
MUST_CHECK struct error *builder_match_site(struct builder *builder, const struct heap_site *site,
					    bool *suppressed);

/* profile_samples.c: makes the groups of a cost that is not of memory. */
MUST_CHECK struct error *builder_gather_samples(struct builder *builder);

/* Whether a pattern of --focus or --ignore applies to a sample or a wait. */
bool sample_matches(const char *pattern, const struct symbols *symbols, uint32_t call,
		    uint32_t thread_name);

/* profile_classes.c: requests the stacks that the scans refer to. */
MUST_CHECK struct error *builder_request_scans(struct builder *builder);

/* Gives each group its classes, once the runtime's blocks have been hidden. */
MUST_CHECK struct error *builder_classify(struct builder *builder);

/* Makes the profile's holders, and lists the lost memory in them that has no site. */
MUST_CHECK struct error *builder_find_holders(struct builder *builder);

/* profile_ranks.c: keeps the entries that are shown, in their order, and adds them up. */
MUST_CHECK struct error *builder_rank_entries(struct builder *builder);

/* The same for a merged profile, which has no groups and shows all of its entries. */
MUST_CHECK struct error *profile_rank_entries(struct profile *profile);

/* strands.c */
MUST_CHECK struct error *builder_gather_strands(struct builder *builder);

/* joined_findings.c: makes the profile's findings from its separate ones. */
MUST_CHECK struct error *builder_join_findings(struct builder *builder);

/* profile_warnings.c: sets the coverage, and adds all that a reader should be told. */
MUST_CHECK struct error *profile_add_warnings(const struct analysis *analysis,
					      struct profile *profile);

/* The remarks on its sums, which a merged profile makes anew. */
MUST_CHECK struct error *profile_warn_of_sums(struct profile *profile);

/* sample_warnings.c: the part of those that concerns only CPU samples and waits. */
MUST_CHECK struct error *profile_warn_of_samples(const struct analysis *analysis,
						 struct profile *profile);
MUST_CHECK struct error *profile_warn_of_sampled_time(struct profile *profile);
