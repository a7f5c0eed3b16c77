#include "analyzer/models/merged_trend.h"

#include "analyzer/models/candidates.h"

void merged_trend_deinit(struct merged_trend *trend)
{
	vector_deinit(&trend->shares);
	vector_deinit(&trend->growth);
	vector_deinit(&trend->pools);
	map_deinit(&trend->pool_by_key);
	vector_deinit(&trend->gains);
	vector_deinit(&trend->growing_strands);
}

/* A life that has levelled off, or is doing so, discredits the growth in clearly shorter ones. */
static void note_warm_up(struct merged_trend *trend, const struct verdict *verdict)
{
	uint64_t length = verdict->length;
	uint64_t rising = 0;
	if (verdict->reason == REASON_UNCHANGED || verdict->reason == REASON_TURNS_OVER ||
	    verdict->reason == REASON_JUST_STOPPED)
		rising = excess(length, verdict->figure + length / PARTS);
	else if (verdict->reason == REASON_SLOWING)
		rising = length;
	trend->warm_up = MAX(trend->warm_up, MIN(2 * rising, length / 4 * 3));
}

struct error *merged_trend_add_finding(struct merged_trend *trend, uint32_t member,
				       const struct finding *finding)
{
	share_list *shares = &trend->shares;
	if (!shares->count || shares->items[shares->count - 1].owner != member)
		TRY(VECTOR_PUSH(shares, (struct finding_share){ member, .recordings = 1 }));
	shares->items[shares->count - 1].bytes += finding->bytes;
	shares->items[shares->count - 1].blocks += finding->blocks;
	if (finding_is_growing(finding))
		return VECTOR_PUSH(&trend->growth,
				   (struct own_growth){ shares->count - 1, finding->verdict });
	if (finding->variance <= 0)
		note_warm_up(trend, &finding->verdict);
	if (finding->variance > 0 || !verdict_is_suspect(&finding->verdict))
		trend->rise_of_others += finding->verdict.rise;
	if ((COMPARE(length_class(finding->verdict.length), length_class(trend->of_longest.length))
		     ?: COMPARE(finding->bytes, trend->bytes_of_longest)) >= 0) {
		trend->of_longest = finding->verdict;
		trend->bytes_of_longest = finding->bytes;
	}
	return NULL;
}

struct error *merged_trend_add_samples(struct merged_trend *trend, uint32_t member, uint32_t strand,
				       const struct evidence *evidence)
{
	uint64_t length = evidence_length(evidence);
	if (!length || evidence->variance <= 0)
		return NULL;
	struct map_entry *known;
	TRY(map_insert(&trend->pool_by_key, (uint64_t)strand << 32 | length_class(length), &known));
	if (!known->value) {
		TRY(VECTOR_PUSH(&trend->pools, (struct pool){ .strand = strand }));
		known->value = trend->pools.count;
	}
	pool_add_evidence(&trend->pools.items[known->value - 1], member, evidence);

	double rise = evidence->levels[PARTS - 1] - evidence->levels[WARM_UP_PARTS - 1];
	double rate = rise * PARTS / (PARTS - WARM_UP_PARTS) * SECOND / (double)length;
	double past_rate = evidence_past_rate(evidence);
	return rate != 0 || past_rate != 0
		       ? VECTOR_PUSH(&trend->gains,
				     (struct gain){ member, strand, (float)rate, (float)past_rate })
		       : NULL;
}

static int compare_pools(const void *left_pool, const void *right_pool)
{
	const struct pool *left = left_pool;
	const struct pool *right = right_pool;
	return COMPARE(left->strand, right->strand)
		       ?: COMPARE(pool_length(left), pool_length(right));
}

/* Returns where the next strand's pools begin. */
static const struct pool *add_strand(const struct merged_trend *trend, const struct pool *first,
				     struct pool *sum)
{
	const struct pool *pool = first;
	for (; pool < trend->pools.items + trend->pools.count && pool->strand == first->strand;
	     pool++) {
		if (pool_length(pool) >= trend->warm_up)
			pool_add(sum, pool);
	}
	return pool;
}

/* A stable cache in the same function must not hide a leak, so strands are judged apart too. */
static struct error *judge_pools(struct merged_trend *trend)
{
	struct pool whole = { 0 };
	struct verdict strongest = { 0 };
	for (const struct pool *next = trend->pools.items;
	     next < trend->pools.items + trend->pools.count;) {
		struct pool pool = { .strand = next->strand };
		next = add_strand(trend, next, &pool);
		pool_add(&whole, &pool);
		struct verdict verdict = pool_judge(&pool);
		if (!verdict_is_growing(&verdict) || !pool.has_several)
			continue;
		TRY(VECTOR_PUSH(&trend->growing_strands, pool.strand));
		strongest = verdict.strength > strongest.strength ? verdict : strongest;
	}
	trend->has_pooled = whole.has_several;
	trend->pooled = whole.has_several ? pool_judge(&whole) : strongest;
	if (verdict_is_growing(&trend->pooled))
		trend->growing_strands.count = 0;
	else if (trend->growing_strands.count)
		trend->pooled = strongest;
	return NULL;
}

struct error *merged_trend_judge_samples(struct merged_trend *trend, struct rss_claims *claims)
{
	VECTOR_SORT(&trend->pools, compare_pools);
	VECTOR_FOR_EACH(pool, &trend->pools) {
		struct verdict verdict = pool_judge(pool);
		if (pool_clearly_slows(pool))
			note_warm_up(trend, &verdict);
	}
	if (trend->pools.count)
		TRY(judge_pools(trend));
	if (trend->growth.count || verdict_is_growing(&trend->pooled))
		claims->claimed += trend->unchecked_rise;
	return NULL;
}

/* Sampling does not see the frees of blocks from before an attach: see rss_budget_apply. */
static void check_rss(struct merged_trend *trend, const struct rss_claims *claims)
{
	double rise = trend->unchecked_rise;
	if (!verdict_needs_rss(&trend->pooled) || 2 * rise <= trend->pooled.rise)
		return;
	if (rss_falls_short(claims->rss, rise, claims->interval))
		trend->pooled = (struct verdict){ .reason = REASON_RSS_FLAT };
	else if (verdict_is_growing(&trend->pooled) &&
		 rss_needs_none_of(claims->rss, rise, claims->claimed, claims->interval))
		trend->pooled = (struct verdict){ .reason = REASON_RSS_SHARED, .rise = rise };
}

bool merged_trend_has_growth_in(const struct merged_trend *trend, uint32_t strand)
{
	return verdict_is_growing(&trend->pooled) &&
	       (!trend->growing_strands.count || id_list_has(&trend->growing_strands, strand));
}

static bool is_stronger(const struct verdict *verdict, const struct verdict *other)
{
	return (COMPARE(!verdict->freed_at_shutdown, !other->freed_at_shutdown)
			?: COMPARE(verdict->strength, other->strength)) > 0;
}

/*
 * Among many recordings, a few will seem to grow by chance, or be the slowest to warm up. So a few
 * count only if their evidence is strong, and they rose far more than the others.
 */
static struct verdict judge_own_growth(const struct merged_trend *trend)
{
	enum { LEAST_LEAD = 8 };

	struct verdict strongest = { 0 };
	size_t count = 0;
	double rise = 0;
	VECTOR_FOR_EACH(growth, &trend->growth) {
		if (growth->verdict.length < trend->warm_up && !verdict_is_growing(&trend->pooled))
			continue;
		rise += growth->verdict.rise;
		if (!count++ || is_stronger(&growth->verdict, &strongest))
			strongest = growth->verdict;
	}
	if (!count)
		return (struct verdict){ REASON_WARM_UP, .figure = trend->warm_up };
	double others = (double)excess(trend->shares.count, trend->growth.count);
	bool is_clear = strongest.strength >= STRENGTH_OF_A_PART &&
			strongest.reason != REASON_UNTIL_IDLE &&
			rise * others >= LEAST_LEAD * trend->rise_of_others * (double)count;
	if ((double)count < others && !is_clear && !verdict_is_growing(&trend->pooled))
		return (struct verdict){ REASON_FEW_RECORDINGS, .figure = count, .rise = rise };
	strongest.rise = rise;
	return strongest;
}

static void share_out_own_growth(struct merged_trend *trend, struct verdict *verdict)
{
	uint64_t freed = 0;
	VECTOR_FOR_EACH(growth, &trend->growth) {
		trend->shares.items[growth->share].rate += growth->verdict.rate;
		freed += growth->verdict.freed_at_shutdown;
	}
	verdict->freed_at_shutdown = verdict->freed_at_shutdown ? freed : 0;
}

/*
 * A recording that cannot tell by itself gets the rate of what it gained. By chance some have lost
 * instead. They get 0, and the others as much less, so that the sum stays a fair estimate.
 */
static struct error *share_out_gains(struct merged_trend *trend)
{
	double *rates AUTO_FREE = NULL;
	TRY_ALLOCATE(rates, trend->shares.count);
	double sum = 0;
	size_t index = 0;
	VECTOR_FOR_EACH(gain, &trend->gains) {
		const struct finding_share *shares = trend->shares.items;
		while (index + 1 < trend->shares.count && shares[index].owner < gain->member)
			index++;
		bool has_share = shares[index].owner == gain->member;
		if ((has_share && shares[index].rate > 0) ||
		    !merged_trend_has_growth_in(trend, gain->strand))
			continue;
		double rate =
			trend->pooled.reason == REASON_ALL_AGES ? gain->past_rate : gain->rate;
		rates[index] += has_share ? rate : 0;
		sum += rate;
	}
	double gained = 0;
	for (index = 0; index < trend->shares.count; index++)
		gained += fmax(rates[index], 0);
	for (index = 0; sum > 0 && index < trend->shares.count; index++)
		trend->shares.items[index].rate += fmax(rates[index], 0) * sum / gained;
	return NULL;
}

struct error *merged_trend_conclude(struct merged_trend *trend, const struct rss_claims *claims,
				    struct verdict *verdict)
{
	check_rss(trend, claims);
	*verdict = trend->growth.count ? judge_own_growth(trend) : trend->of_longest;
	bool pool_knows_more = !trend->growth.count || trend->pooled.reason == REASON_SLOWING ||
			       verdict_trend(&trend->pooled) == TREND_STABLE;
	if (verdict_is_growing(verdict))
		share_out_own_growth(trend, verdict);
	else if (verdict_is_growing(&trend->pooled) ||
		 (trend->has_pooled && pool_knows_more && verdict_trend(verdict) == TREND_UNKNOWN))
		*verdict = trend->pooled;
	if (verdict_is_growing(&trend->pooled) && trend->shares.count)
		TRY(share_out_gains(trend));
	trend->is_pooled = verdict_is_growing(verdict) && !trend->growth.count;
	verdict->rate = 0;
	VECTOR_FOR_EACH(share, &trend->shares)
		verdict->rate += share->rate;
	return NULL;
}
