#include "analyzer/models/standouts.h"

#include "analyzer/models/evidence.h"

/* How often any of a finding's labels may stand out by chance alone. */
#define FALSE_ALARMS 0.01

enum { LEAST_RATIO = 3, LEAST_RATIO_OF_HOST = 10, LEAST_HOSTS = 4, MOST_NAMED = 3 };

static bool can_show(const struct member *member, enum measure measure)
{
	return measure == MEASURE_BYTES || member->to - member->from >= SHORTEST_JUDGED_LIFE;
}

static double step_of(const struct member *member, enum measure measure)
{
	double seconds = (double)(member->to - member->from) / SECOND;
	return (double)member->sample_interval /
	       (measure == MEASURE_BYTES ? 1 : seconds * (PARTS - WARM_UP_PARTS) / PARTS);
}

static bool is_tested(const struct population *all, uint32_t trait)
{
	return all->by_trait.items[trait] > 1 && all->by_trait.items[trait] < all->recordings;
}

struct error *populations_init(struct populations *populations, const struct shares *shares)
{
	const struct fleet *fleet = populations->fleet = shares->fleet;
	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
		struct population *all = &populations->of[measure];
		TRY(VECTOR_EXTEND(&all->by_trait, fleet->traits.count));
		VECTOR_FOR_EACH(part, &shares->recordings) {
			const struct member *member = &fleet->members.items[part->member];
			if (!can_show(member, measure))
				continue;
			all->recordings++;
			all->step = fmax(all->step, step_of(member, measure));
			VECTOR_FOR_EACH(trait, &member->traits)
				all->by_trait.items[*trait]++;
		}
		for (uint32_t trait = 0; trait < all->by_trait.count; trait++)
			all->tested += is_tested(all, trait);
	}
	return NULL;
}

void populations_deinit(struct populations *populations)
{
	for (int measure = 0; measure < MEASURE_COUNT; measure++)
		vector_deinit(&populations->of[measure].by_trait);
}

struct tally {
	uint32_t affected;
	uint32_t high; /* above the mean of all */
	double sum;
};

struct trial {
	const struct population *all;
	struct tally whole;
	struct tally *by_trait;
};

static double measure_of(const struct finding_share *share, enum measure measure)
{
	return measure == MEASURE_RATE ? share->rate : (double)share->bytes;
}

static void count_in(struct tally *tally, double amount, double mean)
{
	tally->affected += amount > 0;
	tally->high += amount > mean;
	tally->sum += amount;
}

static void count_shares(struct trial *trial, const struct fleet *fleet, const share_list *shares,
			 enum measure measure)
{
	double mean = 0;
	VECTOR_FOR_EACH(share, shares)
		mean += measure_of(share, measure) / MAX(trial->all->recordings, 1);
	VECTOR_FOR_EACH(share, shares) {
		const struct member *member = &fleet->members.items[share->owner];
		if (!can_show(member, measure))
			continue;
		count_in(&trial->whole, measure_of(share, measure), mean);
		VECTOR_FOR_EACH(trait, &member->traits)
			count_in(&trial->by_trait[*trait], measure_of(share, measure), mean);
	}
}

static struct standout sides_of(const struct trial *trial, uint32_t trait)
{
	const struct tally *with = &trial->by_trait[trait];
	uint32_t count = trial->all->by_trait.items[trait];
	uint32_t others = trial->all->recordings - count;
	uint32_t affected = trial->whole.affected - with->affected;
	return (struct standout){
		trait,
		{ count, with->affected, with->sum / MAX(count, 1) },
		{ others, affected, affected ? (trial->whole.sum - with->sum) / others : 0 },
	};
}

/* Even without a sample, there may have been a few samples' worth. */
static double margin_of_mean(const struct side_of_trait *side, double step)
{
	double samples = step > 0 ? side->mean * side->recordings / step : 0;
	return (2 + 2 * sqrt(samples + 1)) * step / side->recordings;
}

static bool is_far_above(const struct side_of_trait *high, const struct side_of_trait *low,
			 double step, double ratio)
{
	return high->recordings && low->recordings &&
	       high->mean - margin_of_mean(high, step) >
		       ratio * (low->mean + margin_of_mean(low, step));
}

static double log_choose(double count, double chosen)
{
	return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1);
}

/* Fisher's exact test: that `drawn` of `count` recordings have `hits` or more of the `high` ones.
 */
static double chance_of(uint32_t count, uint32_t high, uint32_t drawn, uint32_t hits)
{
	double chance = 0;
	for (; hits <= MIN(high, drawn); hits++)
		chance += exp(log_choose(high, hits) + log_choose(count - high, drawn - hits) -
			      log_choose(count, drawn));
	return chance;
}

/*
 * Keeps the traits that chance explains least; several only if the recordings cannot tell them
 * apart. With `is_low`, it looks for one that has far less than the others.
 */
static struct error *find_unlikely(const struct trial *trial, bool is_low, standout_list *found)
{
	const struct population *all = trial->all;
	double least = FALSE_ALARMS / MAX(all->tested, 1);
	for (uint32_t trait = 0; trait < all->by_trait.count; trait++) {
		if (!is_tested(all, trait))
			continue;
		struct standout sides = sides_of(trial, trait);
		const struct side_of_trait *high = is_low ? &sides.without : &sides.with;
		const struct side_of_trait *low = is_low ? &sides.with : &sides.without;
		/*
		 * Where one side has nothing, it is enough that sampling cannot have hidden as
		 * much.
		 */
		if (!is_far_above(high, low, all->step, low->affected ? LEAST_RATIO : 1))
			continue;
		uint32_t marked = low->affected ? trial->whole.high : high->affected;
		uint32_t with = trial->by_trait[trait].high;
		uint32_t hits = !low->affected ? marked : is_low ? marked - with : with;
		double chance = chance_of(all->recordings, marked, high->recordings, hits);
		found->count = chance < least ? 0 : found->count;
		least = fmin(least, chance);
		if (chance == least && found->count < MOST_NAMED)
			TRY(VECTOR_PUSH(found, sides));
	}
	return NULL;
}

/* One host needs no test of chance: that it has so much is a fact, if sampling cannot explain it.
 */
static struct error *find_hosts(const struct trial *trial, struct spread *spread)
{
	VECTOR_FOR_EACH(host, &spread->hosts) {
		struct standout sides = sides_of(trial, host->owner);
		if (sides.without.recordings + 1 >= LEAST_HOSTS &&
		    is_far_above(&sides.with, &sides.without, trial->all->step,
				 LEAST_RATIO_OF_HOST))
			TRY(VECTOR_PUSH(&spread->standouts, sides));
	}
	spread->standouts.count =
		spread->standouts.count > MOST_NAMED ? 0 : spread->standouts.count;
	return NULL;
}

static int compare_shares(const void *left_share, const void *right_share)
{
	const struct finding_share *left = left_share;
	const struct finding_share *right = right_share;
	return COMPARE(right->rate, left->rate)
		       ?: COMPARE(right->bytes, left->bytes) ?: COMPARE(left->owner, right->owner);
}

static struct error *add_up_hosts(const struct fleet *fleet, const share_list *shares,
				  share_list *hosts)
{
	struct map places CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(share, shares) {
		uint32_t trait = fleet->members.items[share->owner].traits.items[0];
		struct map_entry *place;
		TRY(map_insert(&places, trait, &place));
		if (!place->value) {
			TRY(VECTOR_PUSH(hosts, (struct finding_share){ .owner = trait }));
			place->value = hosts->count;
		}
		struct finding_share *host = &hosts->items[place->value - 1];
		host->recordings++;
		host->bytes += share->bytes;
		host->blocks += share->blocks;
		host->rate += share->rate;
	}
	VECTOR_SORT(hosts, compare_shares);
	return NULL;
}

struct error *spread_init(struct spread *spread, const struct populations *populations,
			  const share_list *shares, bool grows)
{
	enum measure measure = grows ? MEASURE_RATE : MEASURE_BYTES;
	TRY(add_up_hosts(populations->fleet, shares, &spread->hosts));
	struct tally *by_trait AUTO_FREE = NULL;
	TRY_ALLOCATE(by_trait, populations->fleet->traits.count);
	struct trial trial = { &populations->of[measure], .by_trait = by_trait };
	count_shares(&trial, populations->fleet, shares, measure);
	TRY(find_unlikely(&trial, false, &spread->standouts));
	if (!spread->standouts.count)
		TRY(find_unlikely(&trial, true, &spread->standouts));
	return spread->standouts.count ? NULL : find_hosts(&trial, spread);
}
