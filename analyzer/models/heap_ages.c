#include "analyzer/models/heap_ages.h"

#include "common/units.h"

/* Time enough to copy the contents. */
#define LONGEST_MOVE (10 * SECOND)

struct error *ages_backdate(struct live_owner *owner, struct map *births, uint64_t address,
			    uint64_t birth)
{
	struct block_node *node = block_table_find(&owner->blocks, address);
	if (!node || node->tag & LIVE_MARKED)
		return NULL;
	node->tag |= LIVE_MARKED;
	return map_set(births, address, birth);
}

static bool is_same_function(const struct catalog *catalog, uint32_t stack, uint32_t other)
{
	return catalog_stack(catalog, stack)->frame == catalog_stack(catalog, other)->frame;
}

struct error *ages_hand_on(const struct catalog *catalog, struct live_owner *owner,
			   struct map *births, struct latest_calls *latest,
			   const struct block *block, uint32_t stack, const struct event *event)
{
	uint64_t birth = block_birth(births, block);
	if (block->tag & LIVE_MARKED)
		map_remove(births, block->address);
	if (event_allocates(event))
		return NULL;
	if (event->heap_call == BY_REALLOC) {
		latest->moved = block->address;
		latest->moved_since = birth;
		return NULL;
	}
	if (!block_is_outgrown(block, latest) || !is_same_function(catalog, stack, latest->stack))
		return NULL;
	const struct block_node *larger = block_table_find(&owner->blocks, latest->address);
	latest->size = 0;
	return larger && larger->time >= block->time && event->time - larger->time <= LONGEST_MOVE
		       ? ages_backdate(owner, births, latest->address, birth)
		       : NULL;
}
