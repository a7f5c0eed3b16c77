#include "analyzer/models/candidates.h"

/* A process may fill holes in its heap while it leaks, and RSS is read only now and then. */
#define TOLERANCE 1.25

/* The rise of the growing candidates in some processes. */
struct claimed {
	double all;
	double on_new_pages;
};

struct claim {
	double rise; /* of the candidate */
	double rss; /* the rise in its processes; NAN if it needs no check */
	struct claimed of_all; /* in those processes */
};

static double site_rise(const struct site_groups *groups, const struct finding_member *member)
{
	return entry_verdict(groups->profile, &groups->profile->entries.items[member->group])->rise;
}

static struct claim measure(const struct site_groups *groups, const struct candidate *candidate,
			    const struct claimed *claimed)
{
	const struct heap *heap = groups->heap;
	struct claim claim = { 0 };
	bool any_has_past = false;
	for (size_t index = 0; index < candidate->count; index++) {
		const struct finding_member *member = &candidate->members[index];
		uint32_t owner = member->key;
		bool has_past = catalog_image(heap->playback->catalog, owner)->origin != IMAGE_EXEC;
		any_has_past |= has_past;
		claim.rise += site_rise(groups, member);
		/* A process that was seen from its start bears its own rise out. */
		claim.rss += has_past ? 0 : site_rise(groups, member);
		claim.of_all.all += has_past ? 0 : site_rise(groups, member);
		if (!has_past || (index && member[-1].key == owner))
			continue;
		claim.rss += heap_owner(heap, owner)->life.rss_rise;
		claim.of_all.all += claimed[owner].all;
		claim.of_all.on_new_pages += claimed[owner].on_new_pages;
	}
	claim.rss = any_has_past ? claim.rss : NAN;
	return claim;
}

bool rss_falls_short(double rss, double rise, uint64_t interval)
{
	double deviation = sqrt(fmax(rise, 0) * (double)interval);
	return rise - deviation > TOLERANCE * fmax(rss, 0) || (rise > 0 && rss < rise / 8);
}

bool rss_needs_none_of(double rss, double rise, double claimed, uint64_t interval)
{
	return rss_falls_short(rss, claimed, interval) && TOLERANCE * (claimed - rise) >= rss;
}

/* Growth of the other kinds is that of blocks which the trace has seen come and go. */
bool verdict_needs_rss(const struct verdict *verdict)
{
	return (verdict_is_growing(verdict) || verdict_is_suspect(verdict)) &&
	       verdict->reason != REASON_CONTAINER && verdict->reason != REASON_ALL_AGES &&
	       verdict->reason != REASON_UNCLEAR_PAST;
}

static bool is_needless(const struct heap *heap, const struct candidate *candidate,
			struct claim claim)
{
	double fresh = claim.of_all.on_new_pages;
	if (candidate->verdict.is_in_old_memory && fresh > 0 &&
	    fresh + 3 * sqrt(fresh * (double)heap->sample_interval) >= claim.rss)
		return true;
	return rss_needs_none_of(claim.rss, claim.rise, claim.of_all.all, heap->sample_interval);
}

static void stake_claim(const struct site_groups *groups, const struct candidate *candidate,
			struct claimed *claimed, double sign)
{
	for (size_t index = 0; index < candidate->count; index++) {
		const struct finding_member *member = &candidate->members[index];
		double rise = sign * site_rise(groups, member);
		claimed[member->key].all += rise;
		claimed[member->key].on_new_pages += candidate->verdict.is_in_old_memory ? 0 : rise;
	}
}

struct error *rss_budget_apply(const struct site_groups *groups, candidate_list *candidates)
{
	const struct heap *heap = groups->heap;
	if (!heap->sample_interval || heap->live.space != SPACE_HEAP)
		return NULL;
	struct claimed *claimed AUTO_FREE = NULL;
	TRY_ALLOCATE(claimed, heap->live.owners.count);
	VECTOR_FOR_EACH(candidate, candidates) {
		struct claim claim = measure(groups, candidate, claimed);
		if (verdict_needs_rss(&candidate->verdict) && !isnan(claim.rss) &&
		    rss_falls_short(claim.rss, claim.rise, heap->sample_interval))
			candidate->verdict = (struct verdict){ .reason = REASON_RSS_FLAT };
		if (verdict_is_growing(&candidate->verdict))
			stake_claim(groups, candidate, claimed, 1);
	}
	/*
	 * Of the rest, those stay without which RSS is not explained. One on old pages gives way
	 * first.
	 */
	for (int is_old = 1; is_old >= 0; is_old--) {
		VECTOR_FOR_EACH(candidate, candidates) {
			struct verdict *verdict = &candidate->verdict;
			struct claim claim = measure(groups, candidate, claimed);
			if (verdict->is_in_old_memory != is_old || !verdict_is_growing(verdict) ||
			    !verdict_needs_rss(verdict) || isnan(claim.rss) ||
			    !is_needless(heap, candidate, claim))
				continue;
			if (is_old && claim.of_all.on_new_pages > 0)
				stake_claim(groups, candidate, claimed, -1);
			*verdict =
				(struct verdict){ .reason = REASON_RSS_SHARED, .rise = claim.rise };
		}
	}
	return NULL;
}
