#include "analyzer/models/stays.h"

enum { MOST_LISTED = 8 };

void stays_deinit(struct stays *stays)
{
	vector_deinit(&stays->listed);
	vector_deinit(&stays->tables);
}

static NEVER_INLINE void lengthen_ticks(struct stay_table *table, uint32_t shift)
{
	for (uint32_t tick = 1; tick < TICKS; tick++) {
		uint64_t into = (uint64_t)tick >> (shift - table->shift);
		table->changes[into] += table->changes[tick];
		table->lifetimes[into] += table->lifetimes[tick];
		table->changes[tick] = table->lifetimes[tick] = 0;
	}
	table->shift = shift;
}

static inline void add_to_table(struct stay_table *table, struct stay stay)
{
	if (UNLIKELY(table->shift < stay.shift))
		lengthen_ticks(table, stay.shift);
	uint32_t coarser = table->shift - stay.shift;
	table->changes[(uint64_t)stay.from >> coarser] += stay.bytes;
	table->changes[(uint64_t)stay.to >> coarser] -= stay.bytes;
	if (stay.lifetime != NO_LIFETIME)
		table->lifetimes[(uint64_t)stay.lifetime >> coarser]++;
}

struct error *stays_add(struct stays *stays, struct site_stays *site, struct stay stay)
{
	if (site->count < MOST_LISTED) {
		stay.earlier = site->index;
		TRY(VECTOR_PUSH(&stays->listed, stay));
		*site = (struct site_stays){ site->count + 1, stays->listed.count };
		return NULL;
	}
	if (site->count == MOST_LISTED) {
		TRY(VECTOR_EXTEND(&stays->tables, stays->tables.count + 1));
		for (uint32_t link = site->index; link;
		     link = stays->listed.items[link - 1].earlier)
			add_to_table(&stays->tables.items[stays->tables.count - 1],
				     stays->listed.items[link - 1]);
		*site = (struct site_stays){ site->count + 1, stays->tables.count };
	}
	add_to_table(&stays->tables.items[site->index - 1], stay);
	return NULL;
}

/* Both take a tick that is shorter than the life's last ones by `coarser` doublings. */
static uint32_t part_of(uint64_t tick, uint32_t coarser, uint32_t ticks)
{
	return (uint32_t)MIN(tick >> coarser, ticks - 1) * PARTS / ticks;
}

/* A lifetime is rounded up, so that no survivor seems to have outlived it. */
static uint32_t parts_lived(uint64_t lifetime, uint32_t coarser, uint32_t ticks)
{
	uint32_t lived = MIN(lifetime >> coarser, ticks - 1);
	return lived ? ((lived + 1) * PARTS - 1) / ticks : 0;
}

void stays_add_to_parts(const struct stays *stays, struct site_stays site, uint32_t shift,
			uint32_t ticks, double changes[PARTS], double deaths[PARTS])
{
	if (site.count > MOST_LISTED) {
		const struct stay_table *table = &stays->tables.items[site.index - 1];
		for (uint32_t tick = 0; tick < TICKS; tick++) {
			if (table->changes[tick])
				changes[part_of(tick, shift - table->shift, ticks)] +=
					(double)(int64_t)table->changes[tick];
			if (table->lifetimes[tick])
				deaths[parts_lived(tick, shift - table->shift, ticks)] +=
					table->lifetimes[tick];
		}
		return;
	}
	for (uint32_t link = site.index; link; link = stays->listed.items[link - 1].earlier) {
		const struct stay *stay = &stays->listed.items[link - 1];
		changes[part_of(stay->from, shift - stay->shift, ticks)] += (double)stay->bytes;
		changes[part_of(stay->to, shift - stay->shift, ticks)] -= (double)stay->bytes;
		if (stay->lifetime != NO_LIFETIME)
			deaths[parts_lived(stay->lifetime, shift - stay->shift, ticks)]++;
	}
}
