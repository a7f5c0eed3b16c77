#include "analyzer/models/findings.h"

/* A process may fill holes in its heap while it leaks, and RSS is read only now and then. */
#define TOLERANCE 1.25

struct claim {
	double rise; /* of the candidate */
	double rss; /* the rise in its processes; NAN if it needs no check */
	double of_all; /* the rise of all candidates there */
};

static double site_rise(const struct finding_member *member)
{
	return member->group->entry.verdict.rise;
}

static struct claim measure(const struct heap *heap, const struct candidate *candidate,
			    const double *claimed)
{
	struct claim claim = { 0 };
	for (size_t index = 0; index < candidate->count; index++) {
		const struct finding_member *member = &candidate->members[index];
		uint32_t owner = member->group->owner;
		claim.rise += site_rise(member);
		if (index && member[-1].group->owner == owner)
			continue;
		bool has_past = catalog_image(heap->playback->catalog, owner)->origin != IMAGE_EXEC;
		claim.rss += has_past ? heap_owner(heap, owner)->life.rss_rise : NAN;
		claim.of_all += claimed[owner];
	}
	return claim;
}

static bool exceeds(const struct heap *heap, double rise, double rss)
{
	double deviation = sqrt(fmax(rise, 0) * (double)heap->sample_interval);
	return rise - deviation > TOLERANCE * fmax(rss, 0) || (rise > 0 && rss < rise / 8);
}

/* Growth of the other kinds is that of blocks which the trace has seen come and go. */
static bool needs_check(const struct verdict *verdict)
{
	return (verdict_trend(verdict) == TREND_GROWING || verdict_is_suspect(verdict)) &&
	       verdict->reason != REASON_CONTAINER && verdict->reason != REASON_ALL_AGES &&
	       verdict->reason != REASON_UNCLEAR_PAST;
}

struct error *rss_budget_apply(const struct heap *heap, candidate_list *candidates)
{
	if (!heap->sample_interval || heap->live.space != SPACE_HEAP)
		return NULL;
	double *claimed AUTO_FREE = NULL;
	TRY_ALLOCATE(claimed, heap->live.owners.count);
	VECTOR_FOR_EACH(candidate, candidates) {
		struct claim claim = measure(heap, candidate, claimed);
		if (needs_check(&candidate->verdict) && !isnan(claim.rss) &&
		    exceeds(heap, claim.rise, claim.rss))
			candidate->verdict = (struct verdict){ .reason = REASON_RSS_FLAT };
		for (size_t index = 0; index < candidate->count; index++) {
			if (verdict_trend(&candidate->verdict) == TREND_GROWING)
				claimed[candidate->members[index].group->owner] +=
					site_rise(&candidate->members[index]);
		}
	}
	/* If there is no room for all that are left, those stay without which RSS is not explained.
	 */
	VECTOR_FOR_EACH(candidate, candidates) {
		struct claim claim = measure(heap, candidate, claimed);
		if (verdict_trend(&candidate->verdict) == TREND_GROWING &&
		    needs_check(&candidate->verdict) && !isnan(claim.rss) &&
		    exceeds(heap, claim.of_all, claim.rss) &&
		    TOLERANCE * (claim.of_all - claim.rise) >= claim.rss)
			candidate->verdict =
				(struct verdict){ .reason = REASON_RSS_SHARED, .rise = claim.rise };
	}
	return NULL;
}
