#include "analyzer/models/history.h"

#include <assert.h>

enum {
	FIRST_SHIFT = 23,
	/* A block replaces an unknown one if it gets its address within so many ticks. */
	REPLACING_TICKS = 3,
	/* A process is idle when it allocates so many times less often than it did. */
	BUSY_PER_IDLE = 20,
};

static_assert(SHORTEST_JUDGED_LIFE >> FIRST_SHIFT >= PARTS, "each part has a tick");

void histories_deinit(struct histories *histories)
{
	vector_deinit(&histories->dead);
	stays_deinit(&histories->stays);
	vector_deinit(&histories->cohorts);
	vector_deinit(&histories->unseen);
}

void life_init(struct life *life, uint64_t start, uint64_t past_start)
{
	*life = (struct life){ start, FIRST_SHIFT, .past_start = past_start };
}

void life_deinit(struct life *life)
{
	unknown_frees_deinit(&life->unknown_frees);
	vector_deinit(&life->unseen);
	vector_deinit(&life->readings);
	vector_deinit(&life->old_memory);
}

static uint64_t since_start(const struct life *life, uint64_t time)
{
	return time - MIN(time, life->start);
}

/* A late block can come after the life's end. */
static uint32_t tick_of(const struct life *life, uint64_t time)
{
	return MIN(since_start(life, life->end ? MIN(time, life->end) : time) >> life->shift,
		   TICKS - 1);
}

void life_advance(struct life *life, uint64_t time)
{
	if (time < life->tick_end || life->end)
		return;
	float *counts = life->earlier_allocations;
	counts[tick_of(life, life->tick_start)] += (float)life->allocations;
	life->allocations = 0;
	for (; since_start(life, time) >> life->shift >= TICKS; life->shift++) {
		for (size_t tick = 0; tick < TICKS; tick++)
			counts[tick] =
				tick < TICKS / 2 ? counts[2 * tick] + counts[2 * tick + 1] : 0;
	}
	life->tick_start = life->start + ((uint64_t)tick_of(life, time) << life->shift);
	life->tick_end = life->tick_start + (UINT64_C(1) << life->shift);
}

/* The latest reading is always kept, and earlier ones ever further apart. */
struct error *life_note_rss(struct life *life, const struct event *event)
{
	size_t count = life->readings.count;
	if (count > 1 &&
	    life->readings.items[count - 1].time - life->readings.items[count - 2].time <=
		    since_start(life, event->time) / TICKS)
		life->readings.count--;
	return VECTOR_PUSH(&life->readings,
			   (struct rss_reading){ event->time,
						 event->rss.anonymous ?: event->rss.bytes,
						 event->rss.writable });
}

/* Only the first reading counts, and of that only regions which have little room for new pages. */
struct error *life_note_region(struct life *life, const struct event *event)
{
	life->has_old_memory |= event->region_kind == REGION_END;
	uint64_t start = event->region.address;
	uint64_t size = event->region.size;
	if (life->has_old_memory || !start || event->region.resident_kib * KIB < size - size / 4)
		return NULL;
	return VECTOR_PUSH(&life->old_memory, (struct extent){ start, start + size });
}

static int compare_with_extent(const void *address_at, const void *extent_at)
{
	uint64_t address = *(const uint64_t *)address_at;
	const struct extent *extent = extent_at;
	return (address >= extent->end) - (address < extent->start);
}

static bool is_in_old_memory(const struct life *life, uint64_t address)
{
	return life->old_memory.count &&
	       bsearch(&address, life->old_memory.items, life->old_memory.count,
		       sizeof(struct extent), compare_with_extent);
}

struct error *unseen_spans_add(unseen_spans *spans, const struct event *loss)
{
	uint64_t lost = loss->kind == EVENT_LOSS ? MAX(loss->span.count, 1) : 0;
	return VECTOR_PUSH(
		spans, (struct unseen_span){ MIN(loss->span.from, loss->time), loss->time, lost });
}

static void mark_unseen(struct life *life, const unseen_spans *spans)
{
	VECTOR_FOR_EACH(span, spans) {
		if (span->to < life->start || span->from > life->end)
			continue;
		uint64_t ticks = UINT64_MAX << tick_of(life, span->from) &
				 UINT64_MAX >> (TICKS - 1 - tick_of(life, span->to));
		*(span->lost ? &life->loss_ticks : &life->gap_ticks) |= ticks;
		life->lost_events += MIN(span->lost, UINT64_MAX - life->lost_events);
	}
}

/* Memory that is allocated and never touched adds only to what is writable. */
static double measure_rss_rise(const struct life *life)
{
	uint64_t length = life->end - life->start;
	const struct rss_reading *first = life->readings.items;
	double rise = NAN;
	VECTOR_FOR_EACH(reading, &life->readings) {
		uint64_t time = since_start(life, reading->time);
		if (time <= length / PARTS * WARM_UP_PARTS)
			first = reading;
		/* A shutdown may have lowered the last reading. */
		if (time >= length - length / 8 ||
		    reading == life->readings.items + life->readings.count - 1)
			rise = fmax(rise,
				    fmax((double)reading->anonymous - (double)first->anonymous,
					 (double)reading->writable - (double)first->writable));
	}
	return rise;
}

static double mean_allocations(const struct life *life, uint32_t from, uint32_t to)
{
	double sum = 0;
	for (uint32_t tick = from; tick < to; tick++)
		sum += life->earlier_allocations[tick];
	return sum / (to - from);
}

/* It passes over the bursts of a start and of a shutdown. */
static uint32_t find_idle_tail(const struct life *life)
{
	uint32_t end = tick_of(life, life->end) - life->has_exited;
	for (uint32_t from = end / 4; from + 2 <= end; from++) {
		double busy = mean_allocations(life, from / 2, from);
		if (BUSY_PER_IDLE * mean_allocations(life, from, end) < busy &&
		    4 * life->earlier_allocations[from] < busy)
			return from;
	}
	return 0;
}

static uint64_t middle_of(const struct life *life)
{
	return life->start + (life->end - life->start) / 2;
}

static uint64_t longest_wait(const struct life *life)
{
	return (uint64_t)REPLACING_TICKS << life->shift;
}

struct error *life_end(struct life *life, const struct histories *histories,
		       const struct block_table *blocks, uint64_t time, bool has_exited)
{
	if (life->end)
		return NULL;
	life_advance(life, time);
	life->end = MAX(time, life->start);
	life->has_exited = has_exited;
	mark_unseen(life, &life->unseen);
	mark_unseen(life, &histories->unseen);
	life->rss_rise = measure_rss_rise(life);
	life->idle_from = life_can_be_judged(life) ? find_idle_tail(life) : 0;
	life->had_traffic = 4 * (double)life->frees >= TICKS * mean_allocations(life, 0, TICKS);
	return unknown_frees_settle(&life->unknown_frees, blocks, middle_of(life),
				    longest_wait(life));
}

static bool replaces_unknown_block(const struct life *life, const struct block *block)
{
	return unknown_frees_replaced_by(&life->unknown_frees, block, longest_wait(life));
}

/* Afterwards, the site has its dead_blocks. */
static inline struct error *add_stay(struct histories *histories, struct site_history *site,
				     const struct life *life, uint64_t from, uint64_t to,
				     uint32_t lifetime, uint64_t bytes)
{
	if (UNLIKELY(!site->dead)) {
		TRY(VECTOR_PUSH(&histories->dead, (struct dead_blocks){ 0 }));
		site->dead = histories->dead.count;
	}
	return stays_add(&histories->stays, &histories->dead.items[site->dead - 1].stays,
			 (struct stay){ bytes, .shift = life->shift,
					.from = tick_of(life, MAX(from, life->restarted_at)),
					.to = tick_of(life, to), .lifetime = lifetime });
}

struct error *history_add_dead(struct histories *histories, struct site_history *site,
			       struct life *life, const struct block *block, uint64_t bytes,
			       float variance, uint64_t time)
{
	life_advance(life, time);
	if (time < life->start || life_is_same_tick(life, block->time, time))
		return NULL;
	uint32_t lifetime = MIN((time - MIN(time, block->time)) >> life->shift, TICKS - 1);
	TRY(add_stay(histories, site, life, block->time, time, lifetime, bytes));
	struct dead_blocks *dead = &histories->dead.items[site->dead - 1];
	dead->bytes += bytes;
	dead->variance += variance;
	dead->count++;
	dead->replacing += replaces_unknown_block(life, block);
	return NULL;
}

struct error *history_add_dropped(struct histories *histories, struct site_history *site,
				  struct life *life, const struct block *block,
				  struct amount amount, uint64_t time)
{
	life_advance(life, time);
	return add_stay(histories, site, life, block->time, time, NO_LIFETIME, amount.bytes);
}

static struct error *find_cohort(struct histories *histories, struct site_history *site,
				 uint32_t tick, struct cohort **cohort)
{
	for (uint32_t link = site->first_cohort; link; link = (*cohort)->next) {
		*cohort = &histories->cohorts.items[link - 1];
		if ((*cohort)->tick == tick)
			return NULL;
	}
	TRY(VECTOR_PUSH(&histories->cohorts, (struct cohort){ site->first_cohort, .tick = tick }));
	site->first_cohort = histories->cohorts.count;
	*cohort = &histories->cohorts.items[site->first_cohort - 1];
	return NULL;
}

struct error *history_add_survivor(struct histories *histories, struct site_history *site,
				   struct life *life, const struct block *block,
				   struct amount amount)
{
	uint32_t tick = tick_of(life, block->time);
	if (block->time < life->restarted_at)
		TRY(add_stay(histories, site, life, life->restarted_at, block->time, NO_LIFETIME,
			     amount.bytes));
	if (block->time < life->start && block->time >= life->past_start)
		tick = TICKS + (block->time - life->past_start) /
				       ((life->start - life->past_start) / PAST_PARTS + 1);
	struct cohort *cohort;
	TRY(find_cohort(histories, site, tick, &cohort));
	cohort->count++;
	cohort->in_old_memory += is_in_old_memory(life, block->address);
	cohort->bytes += amount.bytes;
	cohort->variance += amount.bytes_variance;
	cohort->replacing += block->time >= middle_of(life) && replaces_unknown_block(life, block);
	return NULL;
}

bool history_in_brief(const struct histories *histories, const struct site_history *site,
		      struct brief_history *brief)
{
	if (site->dead || !site->first_cohort)
		return false;
	const struct cohort *cohort = &histories->cohorts.items[site->first_cohort - 1];
	*brief = (struct brief_history){ site->frees,	       cohort->bytes, cohort->variance,
					 cohort->tick,	       cohort->count, cohort->replacing,
					 cohort->in_old_memory };
	return !cohort->next;
}

/* Returns how many blocks it has added. */
static double add_dead(const struct histories *histories, const struct site_history *site,
		       const struct life *life, uint32_t ticks, double *changes,
		       struct evidence *evidence)
{
	const struct dead_blocks *dead = &histories->dead.items[site->dead - 1];
	stays_add_to_parts(&histories->stays, dead->stays, life->shift, ticks, changes,
			   evidence->deaths);
	evidence->dead_bytes += (double)dead->bytes;
	evidence->variance += dead->variance;
	evidence->of_dead.blocks += (double)dead->count;
	evidence->of_dead.replacing += (double)dead->replacing;
	return (double)dead->count;
}

static void add_cohort(const struct cohort *cohort, const struct life *life, uint32_t ticks,
		       double *changes, struct evidence *evidence)
{
	uint32_t part = cohort->tick < TICKS ? cohort->tick * PARTS / ticks : 0;
	changes[part] += (double)cohort->bytes;
	evidence->survivors[part] += cohort->count;
	evidence->survivor_bytes[part] += (double)cohort->bytes;
	evidence->variance += cohort->variance;
	if (cohort->tick >= TICKS) {
		evidence->past[cohort->tick - TICKS] += cohort->count;
		evidence->past_bytes += cohort->tick > TICKS ? (double)cohort->bytes : 0;
		evidence->past_length = MAX(evidence->past_length, life->start - life->past_start);
	}
	evidence->in_old_memory += part >= WARM_UP_PARTS ? cohort->in_old_memory : 0;
	evidence->of_survivors.blocks += part >= PARTS / 2 ? cohort->count : 0;
	evidence->of_survivors.replacing +=
		cohort->replacing * life->unknown_frees.frees_per_replacement;
}

static void add_unseen(uint64_t unseen_ticks, uint32_t ticks, double weight, double *parts)
{
	uint32_t unseen_parts = 0;
	for (uint64_t rest = unseen_ticks; rest; rest &= rest - 1)
		unseen_parts |= 1U << (__builtin_ctzll(rest) * PARTS / ticks);
	for (; unseen_parts; unseen_parts &= unseen_parts - 1)
		parts[__builtin_ctz(unseen_parts)] += weight;
}

static void widen(struct lives *lives, const struct life *life)
{
	lives->start = lives->end ? MIN(lives->start, life->start) : life->start;
	lives->end = MAX(lives->end, life->end);
}

void history_add_evidence(const struct histories *histories, const struct site_history *site,
			  const struct life *life, struct evidence *evidence)
{
	if (!life_can_be_judged(life))
		return;
	widen(&evidence->of_all, life);
	uint32_t ticks = tick_of(life, life->end) + 1;
	double changes[PARTS] = { 0 };
	double weight = site->dead ? add_dead(histories, site, life, ticks, changes, evidence) : 0;
	evidence->deaths[0] += MAX((double)site->frees - weight, 0);
	for (uint32_t link = site->first_cohort; link;) {
		const struct cohort *cohort = &histories->cohorts.items[link - 1];
		add_cohort(cohort, life, ticks, changes, evidence);
		weight += cohort->count;
		link = cohort->next;
	}
	double level = 0;
	bool has_changed = false;
	for (int part = 0; part < PARTS; part++) {
		evidence->levels[part] += level += changes[part];
		has_changed |= part >= WARM_UP_PARTS && changes[part] != 0;
	}
	if (has_changed)
		widen(&evidence->of_changing, life);

	evidence->lacks_start |= life->is_attached;
	evidence->weight += weight;
	evidence->of_exited += life->has_exited ? weight : 0;
	evidence->with_traffic += life->had_traffic ? weight : 0;
	if (life->idle_from)
		evidence->went_idle[(life->idle_from - 1) * PARTS / ticks] += weight;
	add_unseen(life->gap_ticks, ticks, weight, evidence->in_gap);
	add_unseen(life->loss_ticks, ticks, weight, evidence->in_loss);
	evidence->lost_events = MAX(evidence->lost_events, life->lost_events);
}

void history_add_brief_evidence(const struct brief_history *brief, uint32_t sites,
				const struct life *life, struct evidence *evidence)
{
	struct cohort all = { .tick = brief->tick,
			      .count = sites * brief->count,
			      .replacing = sites * brief->replacing,
			      .in_old_memory = sites * brief->in_old_memory,
			      .bytes = sites * brief->bytes,
			      .variance = sites * brief->variance };
	history_add_evidence(&(struct histories){ .cohorts.items = &all },
			     &(struct site_history){ sites * brief->frees, .first_cohort = 1 },
			     life, evidence);
}
