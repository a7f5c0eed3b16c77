#include "analyzer/models/heap_leaks.h"

void heap_begin_life(const struct heap *heap, struct heap_owner *owner)
{
	const struct playback *playback = heap->playback;
	uint64_t born = catalog_image(playback->catalog, owner->live.id)->start_time;
	uint64_t start = MAX(born, playback_earliest(playback));
	/* Whoever gives --from wants the time before it left out. */
	life_init(&owner->life, start, playback->selection.from ? start : born);
	owner->life.is_attached =
		catalog_image(playback->catalog, owner->live.id)->origin == IMAGE_ATTACHED;
}

struct settlement {
	struct heap *heap;
	struct heap_owner *owner;
	uint64_t time;
	const struct scan *scan; /* or NULL */
};

/* Sets *id to the share's plus one, unless the block is unscanned. */
static struct error *add_to_share(const struct settlement *settlement, const struct block *block,
				  struct amount amount, uint32_t *id)
{
	const struct scan_run *run =
		settlement->scan ? scan_find_run(settlement->scan, block->address, block->time)
				 : NULL;
	if (!run)
		return NULL;
	struct intern_table *shares = &settlement->heap->shares;
	struct heap_share key = { live_tag(block), run->block_class, .leader = run->leader };
	TRY(intern_table_add(shares, &key, id));
	struct heap_share *share = intern_table_row(shares, (*id)++);
	amount_add(&share->amount, amount);
	block_sum_add(&share->recorded, (struct block_sum){ block->size, 1 });
	return NULL;
}

static struct error *count_leak(void *context, const struct range *range)
{
	const struct settlement *settlement = context;
	struct heap *heap = settlement->heap;
	struct heap_owner *owner = settlement->owner;
	const struct block *block = &range->block;
	struct heap_site *site = heap_site(heap, live_tag(block));
	struct amount amount = amount_of(block->size, range->whole_size, heap->sample_interval);
	TRY(history_add_survivor(&heap->histories, &site->history, &owner->life, block, amount));

	uint64_t age = settlement->time - MIN(block_birth(&owner->births, block), settlement->time);
	if (block->time < heap->playback->selection.from || age < heap->older_than)
		return NULL;
	amount_add(&site->leaked, amount);
	site->oldest_age = MAX(site->oldest_age, age);
	uint32_t share = 0;
	TRY(add_to_share(settlement, block, amount, &share));
	if (!(heap->features & HEAP_OBJECTS))
		return NULL;
	return VECTOR_PUSH(&heap->objects, (struct heap_object){ block->address, block->size, age,
								 live_tag(block), share });
}

struct error *heap_count_leaks(struct heap *heap, struct heap_owner *owner, uint64_t time)
{
	/* A process waits at its exit while it is scanned, and that time is no part of its life. */
	const struct scan *scan = scans_latest(&heap->scans, owner->live.id);
	if (scan && scan->is_at_exit)
		time = MIN(time, MAX(scan->moment, owner->life.tick_start));
	TRY(life_end(&owner->life, &heap->histories, &owner->live.blocks, time,
		     !owner->outlives_window));
	TRY(live_visit(&owner->live, count_leak, &(struct settlement){ heap, owner, time, scan }));
	scans_drop_runs(&heap->scans, owner->live.id);
	unknown_frees_deinit(&owner->life.unknown_frees);
	return NULL;
}

static struct error *bridge_block(void *context, const struct range *range)
{
	const struct settlement *settlement = context;
	struct heap *heap = settlement->heap;
	const struct block *block = &range->block;
	return history_add_dropped(&heap->histories, &heap_site(heap, live_tag(block))->history,
				   &settlement->owner->life, block,
				   amount_of(block->size, range->whole_size, heap->sample_interval),
				   settlement->time);
}

struct error *heap_bridge_restart(struct heap *heap, struct heap_owner *owner, uint64_t time)
{
	TRY(live_visit(&owner->live, bridge_block,
		       &(struct settlement){ heap, owner, time, NULL }));
	owner->life.restarted_at = time;
	return NULL;
}

static struct error *drop_from_ledger(void *context, const struct range *range)
{
	const struct settlement *settlement = context;
	const struct heap *heap = settlement->heap;
	heap_ledger_note(heap->ledger, LEDGER_FREED, &range->block,
			 amount_of(range->block.size, range->whole_size, heap->sample_interval),
			 settlement->time);
	return NULL;
}

static struct error *abandon_in_ledger(void *context, const struct range *range)
{
	const struct settlement *settlement = context;
	const struct heap *heap = settlement->heap;
	heap_ledger_abandon(heap->ledger, live_tag(&range->block),
			    amount_of(range->block.size, range->whole_size, heap->sample_interval),
			    settlement->time);
	return NULL;
}

struct error *heap_close_in_ledger(struct heap *heap, struct heap_owner *owner, uint64_t time,
				   bool leaked)
{
	return live_visit(&owner->live, leaked ? abandon_in_ledger : drop_from_ledger,
			  &(struct settlement){ heap, owner, time, NULL });
}
