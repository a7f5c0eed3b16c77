#include "analyzer/models/trend.h"

#include <math.h>

#include "analyzer/models/amount.h"
#include "analyzer/models/level.h"

/* tests/e2e/analyze/test_trend_corpus.py shows what a change of these does. */
enum {
	LEAST_SEEN_PARTS = PARTS / 4,
	LEAST_STEPS = 4,
	LEAST_BLOCKS = 8, /* unless their steps are regular */
	/* Blocks of some age count as kept if fewer than one in so many is freed after it. */
	KEPT_PER_FREED = 10,
	SHUTDOWN_PARTS = 5,
	BRIEF_SHUTDOWN_PARTS = 2,
	LEAST_TEETH = 3,
	MOST_REPLACEMENTS = 64, /* of one container */
	/* Replacements of unknown blocks are looked for in the later half. */
	LEAST_BUSY_PARTS = PARTS / 2 + 1,
};

struct trial {
	const struct evidence *evidence;
	uint32_t unseen; /* a bit for each part */
	uint64_t start;
	double part_length;
	int busy; /* the parts before the process went idle */
	double unit; /* about the bytes that a sample stands for, or 0 */
	double long_deaths; /* of blocks that lived for a part or more */
	int lifetime; /* blocks that have lived so many parts are kept */
	uint32_t kept_unseen; /* the parts that the next two lack */
	struct curve kept; /* those survivors, by the part in which they were allocated */
	struct curve kept_bytes;
	struct rises kept_rises;
	struct curve levels;
};

static double sum_of(const double *values, int from, int to)
{
	double sum = 0;
	for (int part = from; part < to; part++)
		sum += values[part];
	return sum;
}

static struct curve seen_parts(const double *values, int length, uint32_t unseen)
{
	struct curve curve = { 0 };
	for (int part = 0; part < length; part++) {
		if (!(unseen >> part & 1))
			curve.values[curve.length++] = values[part];
	}
	return curve;
}

/* A few lost events cannot account for many survivors. */
static uint32_t find_unseen(const struct evidence *evidence)
{
	bool losses_matter = (double)evidence->lost_events * KEPT_PER_FREED >
			     sum_of(evidence->survivors, PARTS / 2, PARTS - 2);
	uint32_t unseen = 0;
	for (int part = 1; part < PARTS; part++) {
		double weight =
			evidence->in_gap[part] + (losses_matter ? evidence->in_loss[part] : 0);
		unseen |= (uint32_t)(4 * weight > evidence->weight) << part;
	}
	return unseen;
}

static int count_busy_parts(const struct evidence *evidence)
{
	int part = 0;
	double idle = 0;
	while (part < PARTS && 4 * (idle += evidence->went_idle[part]) <= 3 * evidence->weight)
		part++;
	return part;
}

/* The part at `end` may be cut short, so its blocks and its neighbour's may be of any age. */
static int parts_older_than(int lifetime, int end)
{
	return lifetime ? end - lifetime - 1 : PARTS;
}

static void find_kept(struct trial *trial)
{
	const struct evidence *evidence = trial->evidence;
	int old = PARTS;
	for (; old > 1; old = parts_older_than(++trial->lifetime, trial->busy)) {
		if (sum_of(evidence->deaths, trial->lifetime, PARTS) * KEPT_PER_FREED <=
		    sum_of(evidence->survivors, old / 2, old))
			break;
	}
	int length = parts_older_than(trial->lifetime, PARTS);
	/* A block from within a lifetime before a gap may have been freed in it. */
	uint32_t unseen = trial->unseen;
	for (int count = 0; count < trial->lifetime + !!trial->lifetime; count++)
		unseen |= unseen >> 1;
	/* Nothing evicts a cache's last blocks once the process is idle. */
	for (int part = MAX(old, 0); part <= trial->busy && part < length; part++)
		unseen |= 1U << part;
	trial->kept_unseen = unseen & ~1U;
	trial->kept = seen_parts(evidence->survivors, length, trial->kept_unseen);
	trial->kept_bytes = seen_parts(evidence->survivor_bytes, length, trial->kept_unseen);
	trial->kept_rises = rises_find(&trial->kept);
}

static struct verdict lasting(const struct trial *trial, enum reason reason, int parts)
{
	return (struct verdict){ .reason = reason,
				 .figure = round_unsigned(parts * trial->part_length) };
}

static double per_second(const struct trial *trial, double bytes_in_a_part)
{
	return bytes_in_a_part * SECOND / trial->part_length;
}

static struct verdict too_few(const struct trial *trial, const struct rises *rises)
{
	double samples = sum_of(trial->evidence->survivors, 0, PARTS);
	if (trial->unit > 0 && samples < 2 * LEAST_BLOCKS)
		return (struct verdict){ .reason = REASON_FEW_SAMPLES,
					 .figure = round_unsigned(samples) };
	return (struct verdict){ .reason = REASON_FEW_STEPS, .figure = rises->count };
}

/* Says what the rises lack for growth, or else gives `reason`. `unit` is as for rises_keep_pace. */
static struct verdict judge_rises(const struct trial *trial, const struct curve *added,
				  const struct rises *rises, double strength, double unit,
				  enum reason reason)
{
	if (!rises->goes_on)
		return lasting(trial, REASON_JUST_STOPPED, rises->calm);
	if (added->length - rises->first <= LEAST_STEPS && rises->count < LEAST_STEPS)
		return lasting(trial, REASON_JUST_BEGUN, added->length - rises->first);
	if (rises->count < LEAST_STEPS || (strength < 1 && !rises->is_regular))
		return too_few(trial, rises);
	if (!rises_keep_pace(added, rises, unit))
		return (struct verdict){ .reason = REASON_SLOWING };
	return (struct verdict){ .reason = reason, .strength = strength };
}

static struct verdict judge_survivors(const struct trial *trial)
{
	const struct rises *rises = &trial->kept_rises;
	if (trial->kept.length < LEAST_SEEN_PARTS)
		return (struct verdict){ .reason = REASON_NOISY };
	double blocks = curve_sum(&trial->kept, rises->first, trial->kept.length);
	bool any_freed = sum_of(trial->evidence->deaths, 0, PARTS) > 0;
	struct verdict verdict = judge_rises(trial, &trial->kept, rises, blocks / LEAST_BLOCKS, 1,
					     any_freed ? REASON_OLD_STAY : REASON_NONE_FREED);
	if (!verdict_is_growing(&verdict))
		return verdict;
	int parts = any_freed ? MAX(trial->lifetime, 1) : PARTS;
	verdict.figure = round_unsigned(parts * trial->part_length);
	/* Blocks of no size are not growth in bytes, but they take memory all the same. */
	struct curve bytes = trial->kept_bytes;
	for (int part = 0; part < bytes.length; part++)
		bytes.values[part] = fmax(bytes.values[part], trial->kept.values[part]);
	verdict.rate = per_second(trial, rises_pace(&bytes, rises));
	return verdict;
}

/* What chance, the ups and downs, and frees that went unseen could add to the floor. */
static double level_noise(const struct trial *trial, const struct level *level)
{
	const double deviations = 2.2;
	double end = level->floor.values[level->floor.length - 1];
	/* Blocks that come and go at random make noise as samples do. */
	double size = trial->evidence->dead_bytes / fmax(trial->evidence->of_dead.blocks, 1);
	/* Samples that replace each other can, by chance, do so without one fall. */
	double changed = fmin(level->rise + trial->evidence->dead_bytes, fmax(end, level->rise));
	double variance =
		level->deepest_fall > 0 ? fmax(trial->unit, size) * end : trial->unit * changed;
	double of_sampling = deviations * sqrt(2 * variance);
	/* A curve that keeps coming back is less likely to wander off than one that fell once. */
	double of_falls = level->deepest_fall * (level->falls >= LEAST_TEETH ? 2 : 4);
	int unseen = __builtin_popcount(trial->unseen);
	double of_gaps = 1.5 * trial->evidence->dead_bytes * unseen / (PARTS - unseen);
	return fmax(of_sampling, of_falls + of_gaps);
}

/* Its steps go by the clock, so the parts that went unseen stay in. */
static struct verdict judge_container(const struct trial *trial, int length)
{
	struct curve levels = seen_parts(trial->evidence->levels, length, 0);
	struct level level = level_from(&levels);
	double pace = level_container_pace(&level);
	double blocks = sum_of(trial->evidence->survivors, 0, PARTS);
	if (pace <= 0 || trial->evidence->dead_bytes < level.rise / 4 ||
	    blocks > LEAST_STEPS + trial->long_deaths || level.rise <= LEAST_BLOCKS * trial->unit)
		return (struct verdict){ 0 };
	return (struct verdict){ REASON_CONTAINER, .rate = per_second(trial, pace), .strength = 2 };
}

/* Of the first parts of the life. If nothing was freed, the survivors have said it all. */
static struct verdict judge_level(const struct trial *trial, int length)
{
	struct verdict of_container = judge_container(trial, length);
	if (of_container.reason)
		return of_container;
	struct curve levels = seen_parts(trial->evidence->levels, length, trial->unseen);
	struct level level = level_from(&levels);
	double noise = level_noise(trial, &level);
	if (level.rise <= noise || !trial->evidence->of_dead.blocks)
		return (struct verdict){ .reason = REASON_NOISY };

	struct rises rises = rises_find(&level.added);
	bool has_teeth = level.falls >= LEAST_TEETH;
	double strength = fmin((double)rises.count / (has_teeth ? LEAST_STEPS : LEAST_BLOCKS),
			       noise > 0 ? level.rise / noise : INFINITY);
	struct verdict verdict = judge_rises(trial, &level.added, &rises, strength, trial->unit,
					     has_teeth ? REASON_FLOOR_RISES : REASON_LEVEL_RISES);
	if (verdict_is_growing(&verdict))
		verdict.rate = per_second(trial, rises_pace(&level.added, &rises));
	return verdict;
}

static bool has_exited(const struct evidence *evidence)
{
	return 2 * evidence->of_exited > evidence->weight;
}

/*
 * Judges the time up to the highest level, if that was just before the exit. A shutdown often frees
 * a container and leaves what it pointed to, which the same line may have allocated.
 */
static struct verdict judge_until_shutdown(const struct trial *trial)
{
	struct curve levels = seen_parts(trial->evidence->levels, PARTS, 0);
	int peak = levels.length / 2;
	for (int part = peak; part < levels.length; part++)
		peak = levels.values[part] >= levels.values[peak] ? part : peak;
	double freed = levels.values[peak] - levels.values[levels.length - 1];
	bool is_most = 2 * freed > levels.values[peak];
	if (!has_exited(trial->evidence) || freed <= 0 ||
	    peak < levels.length - 1 - (is_most ? SHUTDOWN_PARTS : BRIEF_SHUTDOWN_PARTS) ||
	    trial->levels.length < LEAST_SEEN_PARTS + SHUTDOWN_PARTS)
		return (struct verdict){ 0 };
	/* What the shutdown frees says nothing of what a gap may have hidden. */
	struct evidence before = *trial->evidence;
	before.dead_bytes = fmax(before.dead_bytes - freed, 0);
	struct trial shorter = *trial;
	shorter.evidence = &before;
	struct verdict verdict = judge_level(&shorter, peak + 1);
	if (!verdict_is_growing(&verdict))
		return (struct verdict){ 0 };
	if (!is_most)
		return verdict;
	verdict.reason = REASON_FREED_AT_SHUTDOWN;
	verdict.rise = levels.values[peak] - trial->evidence->levels[WARM_UP_PARTS - 1];
	verdict.freed_at_shutdown = round_unsigned(freed);
	return verdict;
}

/* Judges the first parts of the life, if what they added stayed at least until the shutdown. */
static struct verdict judge_busy_parts(const struct trial *trial, int busy)
{
	const struct evidence *evidence = trial->evidence;
	struct trial shorter = *trial;
	shorter.kept.length = MIN(trial->kept.length,
				  seen_parts(evidence->levels, busy, trial->kept_unseen).length);
	shorter.kept_rises = rises_find(&shorter.kept);
	struct verdict verdict = judge_survivors(&shorter);
	if (verdict_is_growing(&verdict))
		return verdict;

	const double most = 0.9;
	double held = evidence->levels[PARTS - 1];
	double freed = (double)trend_freed_lately(evidence);
	freed = has_exited(evidence) && freed > held ? freed : 0;
	if (held + freed < most * evidence->levels[busy - 1] ||
	    seen_parts(evidence->levels, busy, trial->unseen).length < LEAST_SEEN_PARTS)
		return (struct verdict){ 0 };
	verdict = judge_level(trial, busy);
	verdict.rise = held + freed - evidence->levels[WARM_UP_PARTS - 1];
	verdict.freed_at_shutdown = round_unsigned(freed);
	return verdict;
}

/*
 * A leak stops with the load. A cache that is full stops too, and in a process that allocates
 * nothing else it looks the same, so there a long calm still counts as stability.
 */
static struct verdict judge_until_idle(const struct trial *trial, struct verdict of_whole)
{
	const struct evidence *evidence = trial->evidence;
	int busy = trial->busy;
	bool had_traffic = 2 * evidence->with_traffic > evidence->weight;
	if (busy == PARTS || busy < LEAST_SEEN_PARTS ||
	    (!had_traffic && verdict_trend(&of_whole) == TREND_STABLE))
		return of_whole;
	struct verdict verdict = judge_busy_parts(trial, busy);
	if (!verdict_is_growing(&verdict))
		return of_whole;
	if (busy >= LEAST_BUSY_PARTS) {
		verdict.reason =
			verdict.freed_at_shutdown ? REASON_FREED_AT_SHUTDOWN : REASON_UNTIL_IDLE;
		verdict.figure = lasting(trial, verdict.reason, PARTS - busy).figure;
		return verdict;
	}
	struct verdict doubt = lasting(trial, REASON_MOSTLY_IDLE, busy + 1);
	doubt.figure += trial->start;
	return verdict.freed_at_shutdown ? of_whole : doubt;
}

/* A leak may be too slow to show in a flight recorder's window, but its blocks have their ages. */
static struct verdict judge_past(const struct trial *trial)
{
	const struct evidence *evidence = trial->evidence;
	double length = trial->part_length * PARTS;
	double windows = (double)evidence->past_length / length;
	double earlier = sum_of(evidence->past, 1, PAST_PARTS / 2);
	double later = sum_of(evidence->past, PAST_PARTS / 2 + 1, PAST_PARTS);
	double blocks = sum_of(evidence->past, 1, PAST_PARTS);
	bool has_stopped = !trial->kept_rises.count && blocks / windows >= LEAST_BLOCKS;
	if (windows < 1 || !later || has_stopped ||
	    trial->long_deaths * windows * KEPT_PER_FREED > blocks)
		return (struct verdict){ 0 };
	/* After a large start, the later blocks may have replaced some from then. */
	bool is_even = blocks >= LEAST_BLOCKS && 2 * later >= earlier && 3 * earlier >= later &&
		       2 * evidence->past[0] <= blocks;
	return (struct verdict){
		.reason = is_even ? REASON_ALL_AGES : REASON_UNCLEAR_PAST,
		.figure = evidence->past_length + round_unsigned(length),
		.rate = is_even ? evidence_past_rate(evidence) : 0,
		.rise = evidence->past_bytes,
		.strength = blocks / LEAST_BLOCKS,
	};
}

/* Whether a steady leak could have given as few samples, all as early. */
static bool has_few_samples(const struct trial *trial)
{
	const struct evidence *evidence = trial->evidence;
	int last = PARTS - 1;
	while (last && !evidence->survivors[last])
		last--;
	const double unlikely = 0.002;
	double kept = curve_sum(&trial->kept, 0, trial->kept.length);
	if (sum_of(evidence->deaths, 0, PARTS) < LEAST_BLOCKS)
		return trial->unit > 0 &&
		       pow((last + 1.0) / PARTS, sum_of(evidence->survivors, 0, PARTS)) > unlikely;
	return trial->unit > 0 && trial->kept_rises.count > 1 &&
	       pow((trial->kept_rises.last + 1.0) / trial->kept.length, kept) > unlikely;
}

/* Takes the verdicts that did not find growth, and gives one of them unless it finds stability. */
static struct verdict judge_stability(const struct trial *trial, struct verdict of_survivors,
				      struct verdict of_level)
{
	const struct evidence *evidence = trial->evidence;
	const struct rises *kept = &trial->kept_rises;
	if (has_few_samples(trial))
		return (struct verdict){ .reason = REASON_FEW_SAMPLES,
					 .figure = round_unsigned(
						 sum_of(evidence->survivors, 0, PARTS)) };
	/* Where blocks turn over, a few of them outlive the others by chance. */
	double strays = curve_sum(&trial->kept, trial->kept.length / 2, trial->kept.length);
	bool is_of_warm_up = parts_older_than(trial->lifetime, trial->busy) < WARM_UP_PARTS;
	if (!is_of_warm_up && (kept->goes_on || 3 * kept->calm < trial->kept.length) &&
	    kept->count &&
	    (strays * 2 * KEPT_PER_FREED > trial->long_deaths || !trial->long_deaths || strays > 1))
		return of_survivors;

	struct curve levels = trial->levels;
	bool is_in_flight = evidence->deaths[0] >=
			    fmax(KEPT_PER_FREED * sum_of(evidence->survivors, PARTS - 2, PARTS),
				 MOST_REPLACEMENTS);
	levels.length -= is_in_flight ? 2 : 0;
	struct level level = level_from(&levels);
	int reached = level_reached_at(&level);
	if (2 * reached >= levels.length &&
	    (3 * reached > 2 * levels.length || rises_find(&level.added).goes_on))
		return of_level;
	/* A container's next step may lie in a gap, or after an attach, far ahead. */
	double blocks = sum_of(evidence->survivors, 0, PARTS) + evidence->of_dead.blocks;
	if (!is_in_flight && evidence->lacks_start && blocks < LEAST_STEPS)
		return (struct verdict){ REASON_FEW_STEPS, .figure = round_unsigned(blocks) };
	if (trial->unseen && evidence->of_dead.blocks && !level.deepest_fall &&
	    sum_of(evidence->survivors, 0, PARTS) < LEAST_STEPS && !is_in_flight)
		return (struct verdict){ .reason = REASON_UNSEEN };
	if (is_in_flight && !trial->long_deaths && !sum_of(evidence->survivors, 0, PARTS - 2))
		return (struct verdict){ .reason = REASON_SHORT_LIVED };
	return lasting(trial, trial->long_deaths > 0 ? REASON_TURNS_OVER : REASON_UNCHANGED,
		       PARTS - 1 - reached);
}

/* Whether most of the later half's rise is made up for by frees of blocks that are not known. */
static bool replaces_earlier_blocks(const struct evidence *evidence, enum reason reason)
{
	const double most = 0.7;
	if (reason == REASON_FREED_AT_SHUTDOWN)
		return evidence->of_dead.replacing > most * evidence->of_dead.blocks;
	const struct replacements *later = &evidence->of_survivors;
	double rise = evidence->levels[PARTS - 1] - evidence->levels[PARTS / 2 - 1];
	double share_added =
		fmin(rise / fmax(sum_of(evidence->survivor_bytes, PARTS / 2, PARTS), 1), 1);
	return reason != REASON_CONTAINER && later->replacing >= LEAST_STEPS &&
	       later->replacing > most * share_added * later->blocks;
}

static struct verdict judge(const struct trial *trial)
{
	struct verdict of_survivors = judge_survivors(trial);
	if (verdict_is_growing(&of_survivors))
		return of_survivors;
	struct verdict of_level = judge_level(trial, PARTS);
	if (verdict_is_growing(&of_level))
		return of_level;
	struct verdict other = judge_until_shutdown(trial);
	if (!other.reason)
		other = judge_past(trial);
	return other.reason
		       ? other
		       : judge_until_idle(trial, judge_stability(trial, of_survivors, of_level));
}

struct verdict trend_judge(const struct evidence *evidence)
{
	struct lives lives = evidence_lives(evidence);
	if (!lives.end)
		return (struct verdict){ .reason = REASON_TOO_SHORT };
	double bytes = evidence->dead_bytes + sum_of(evidence->survivor_bytes, 0, PARTS);
	struct trial trial = {
		.evidence = evidence,
		.unseen = find_unseen(evidence),
		.start = lives.start,
		.busy = count_busy_parts(evidence),
		.part_length = (double)(lives.end - lives.start) / PARTS,
		/* A few small blocks beside large ones that are certain hardly blur the whole. */
		.unit = evidence->variance * evidence->weight > bytes * bytes / KEPT_PER_FREED
				? evidence->variance / bytes
				: 0,
		.long_deaths = sum_of(evidence->deaths, 1, PARTS),
	};
	trial.levels = seen_parts(evidence->levels, PARTS, trial.unseen);
	if (trial.levels.length < LEAST_SEEN_PARTS)
		return (struct verdict){ .reason = REASON_UNSEEN };
	find_kept(&trial);

	struct verdict verdict = judge(&trial);
	if (verdict_trend(&verdict) != TREND_STABLE &&
	    replaces_earlier_blocks(evidence, verdict.reason))
		verdict = (struct verdict){ .reason = REASON_REPLACES };
	verdict.length = lives.end - lives.start;
	verdict.is_in_old_memory =
		3 * evidence->in_old_memory > 2 * sum_of(evidence->survivors, WARM_UP_PARTS, PARTS);
	/* What a process allocates as it exits is no sign of a leak. */
	int last = has_exited(evidence) && !verdict_is_growing(&verdict) ? PARTS - 3 : PARTS - 1;
	if (!verdict.rise)
		verdict.rise = fmin(evidence->levels[last], evidence->levels[PARTS - 1]) -
			       evidence->levels[WARM_UP_PARTS - 1];
	return verdict;
}

uint64_t trend_freed_lately(const struct evidence *evidence)
{
	double highest = 0;
	for (int part = PARTS - 1 - SHUTDOWN_PARTS; part < PARTS; part++)
		highest = fmax(highest, evidence->levels[part]);
	return round_unsigned(highest - evidence->levels[PARTS - 1]);
}
