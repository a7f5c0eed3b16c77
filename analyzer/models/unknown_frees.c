#include "analyzer/models/unknown_frees.h"

#include <math.h>

#include "common/units.h"

#define NEIGHBOURHOOD MILLISECOND

/* Frees without a match are shared out like the others, up to so many for each. */
enum { MOST_FREES_PER_REPLACEMENT = 4 };

void unknown_frees_deinit(struct unknown_frees *frees)
{
	map_deinit(&frees->times);
	vector_deinit(&frees->list);
}

struct error *unknown_frees_add(struct unknown_frees *frees, struct unknown_free free)
{
	size_t known = frees->times.count;
	TRY(map_set(&frees->times, free.address, free.time));
	/* An address comes again only where allocations go unseen, and may then do so without end.
	 */
	return frees->times.count > known ? VECTOR_PUSH(&frees->list, free) : NULL;
}

static uint64_t distance_to(const struct block_node *node, uint64_t time)
{
	return node ? MAX(node->time, time) - MIN(node->time, time) : UINT64_MAX;
}

static const struct block_node *find_neighbour(const struct block_table *blocks,
					       const struct unknown_free *free)
{
	const struct block_node *before = block_table_find(blocks, free->before);
	const struct block_node *after = block_table_find(blocks, free->after);
	const struct block_node *nearer =
		distance_to(before, free->time) < distance_to(after, free->time) ? before : after;
	return distance_to(nearer, free->time) <= NEIGHBOURHOOD ? nearer : NULL;
}

struct error *unknown_frees_settle(struct unknown_frees *frees, const struct block_table *blocks,
				   uint64_t from, uint64_t longest_wait)
{
	uint64_t count = 0;
	uint64_t matched = 0;
	VECTOR_FOR_EACH(free, &frees->list) {
		const struct block_node *heir = block_table_find(blocks, free->address);
		count += free->time >= from;
		matched += free->time >= from && heir && heir->time - free->time < longest_wait;
	}
	if (matched * MOST_FREES_PER_REPLACEMENT < count) {
		VECTOR_FOR_EACH(free, &frees->list) {
			const struct block_node *neighbour =
				free->time >= from ? find_neighbour(blocks, free) : NULL;
			if (!neighbour || map_find(&frees->times, neighbour->address))
				continue;
			TRY(map_set(&frees->times, neighbour->address, neighbour->time));
			matched++;
		}
	}
	frees->frees_per_replacement =
		fmin(fmax((double)count / (double)MAX(matched, 1), 1), MOST_FREES_PER_REPLACEMENT);
	return NULL;
}
