#include "analyzer/models/pools.h"

#include "analyzer/models/candidates.h"
#include "analyzer/models/trend.h"

enum { LEAST_REPEATERS = 4, TIMES = PAST_PARTS - 1 + PARTS - WARM_UP_PARTS };

uint32_t length_class(uint64_t length)
{
	return length ? 64 - __builtin_clzll(length) : 0;
}

static void add_all(double *sums, const double *added, int count)
{
	for (int index = 0; index < count; index++)
		sums[index] += added[index];
}

/* Without the lives, which lie on different clocks. */
static void add_up(struct evidence *sum, const struct evidence *added)
{
	add_all(sum->levels, added->levels, PARTS);
	add_all(sum->survivors, added->survivors, PARTS);
	add_all(sum->survivor_bytes, added->survivor_bytes, PARTS);
	add_all(sum->deaths, added->deaths, PARTS);
	add_all(sum->past, added->past, PAST_PARTS);
	add_all(sum->went_idle, added->went_idle, PARTS);
	add_all(sum->in_gap, added->in_gap, PARTS);
	add_all(sum->in_loss, added->in_loss, PARTS);
	sum->dead_bytes += added->dead_bytes;
	sum->variance += added->variance;
	sum->of_survivors.blocks += added->of_survivors.blocks;
	sum->of_survivors.replacing += added->of_survivors.replacing;
	sum->of_dead.blocks += added->of_dead.blocks;
	sum->of_dead.replacing += added->of_dead.replacing;
	sum->in_old_memory += added->in_old_memory;
	sum->past_bytes += added->past_bytes;
	sum->lacks_start |= added->lacks_start;
	sum->weight += added->weight;
	sum->of_exited += added->of_exited;
	sum->with_traffic += added->with_traffic;
	sum->lost_events = MAX(sum->lost_events, added->lost_events);
}

void pool_add(struct pool *sum, const struct pool *added)
{
	if (!added->lives)
		return;
	sum->has_several |= added->has_several || (sum->lives && sum->member != added->member);
	sum->member = added->member;
	add_up(&sum->evidence, &added->evidence);
	sum->lives += added->lives;
	sum->lengths += added->lengths;
	sum->lives_with_past += added->lives_with_past;
	sum->past_lengths += added->past_lengths;
	sum->pairs += added->pairs;
	sum->distant_pairs += added->distant_pairs;
	sum->repeaters += added->repeaters;
}

void pool_add_evidence(struct pool *pool, uint32_t member, const struct evidence *evidence)
{
	struct pool one = { .member = member,
			    .evidence = *evidence,
			    .lives = 1,
			    .lengths = (double)evidence_length(evidence),
			    .lives_with_past = evidence->past_length > 0,
			    .past_lengths = (double)evidence->past_length };
	double before = 0;
	double previous = 0;
	for (int time = 1; time <= TIMES; time++) {
		double count = time < PAST_PARTS
				       ? evidence->past[time]
				       : evidence->survivors[time - PAST_PARTS + WARM_UP_PARTS];
		one.pairs += count * (before + (count - 1) / 2);
		one.distant_pairs += count * (before - previous);
		before += count;
		previous = count;
	}
	one.repeaters = one.distant_pairs > 0;
	pool_add(pool, &one);
}

uint64_t pool_length(const struct pool *pool)
{
	return round_unsigned(pool->lengths / fmax(pool->lives, 1));
}

/* Processes end their warm-ups at different times, so the sum only bends where each one stops. */
static bool keeps_pace(const struct evidence *evidence)
{
	const double least_ratio = 0.55;
	const double *levels = evidence->levels;
	double last_quarter = levels[PARTS - 1] - levels[PARTS - 1 - PARTS / 4];
	double middle_half = levels[PARTS - 1 - PARTS / 4] - levels[WARM_UP_PARTS - 1];
	return last_quarter >= least_ratio * middle_half / 2;
}

struct verdict pool_judge(const struct pool *pool)
{
	struct evidence evidence = pool->evidence;
	evidence.of_all.end = pool_length(pool);
	evidence.past_length = round_unsigned(pool->past_lengths / fmax(pool->lives_with_past, 1));
	struct verdict verdict = trend_judge(&evidence);
	if (!verdict_is_growing(&verdict))
		return verdict;
	if (verdict.reason != REASON_ALL_AGES && !keeps_pace(&evidence))
		return (struct verdict){ REASON_SLOWING, .length = verdict.length,
					 .rise = verdict.rise };
	/* One step in each process, each at a time of its own, adds up to a steady rise too. */
	if (pool->repeaters < LEAST_REPEATERS || 2 * pool->distant_pairs < pool->pairs)
		return (struct verdict){ REASON_SINGLE_STEPS, .rise = verdict.rise };
	if (verdict.strength < STRENGTH_OF_A_PART || verdict.freed_at_shutdown)
		return (struct verdict){ REASON_NOISY, .rise = verdict.rise };
	return verdict;
}

bool pool_clearly_slows(const struct pool *pool)
{
	const double deviations = 2.5;
	const struct evidence *evidence = &pool->evidence;
	const double *levels = evidence->levels;
	double earlier = levels[PARTS / 2 - 1] - levels[0];
	double later = fmax(levels[PARTS - 2] - levels[PARTS / 2 - 1], 0);
	double sample = sqrt(evidence->variance / fmax(evidence->weight, 1));
	return earlier > later && earlier - later > deviations * sqrt(sample * (earlier + later));
}
