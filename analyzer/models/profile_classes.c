/* Applies the scans to a profile of leaks. */
#include "analyzer/models/profile_builder.h"

struct error *builder_request_scans(struct builder *builder)
{
	struct symbols *symbols = &builder->analysis->playback->symbols;
	const struct heap *heap = builder->analysis->heap;
	VECTOR_FOR_EACH(scan, &builder->profile->scans.scans)
		TRY(holder_tree_request(symbols, *scan));
	for (uint32_t id = 0; id < heap->shares.count; id++)
		TRY(symbols_request(symbols, heap_share(heap, id)->leader));
	for (uint32_t id = 0; heap->scans.list.count && id < heap->sites.count; id++) {
		const struct heap_site *site = heap_site(heap, id);
		if (scans_latest(&heap->scans, site->owner))
			TRY(map_set(&builder->site_by_stack,
				    (uint64_t)site->owner << 32 | site->stack, id));
	}
	return NULL;
}

/* As in LeakSanitizer, what hangs from a suppressed block is suppressed with it. */
static struct error *match_leader(struct builder *builder, const struct heap_share *share,
				  bool *suppressed)
{
	const struct heap *heap = builder->analysis->heap;
	const struct map_entry *leader =
		share->leader
			? find_site(builder, heap_site(heap, share->site)->owner, share->leader)
			: NULL;
	if (!leader)
		return NULL;
	const struct site_group *group = group_of_site(builder, leader->value);
	*suppressed = group && group->is_hidden;
	return group ? NULL
		     : builder_match_site(builder, heap_site(heap, leader->value), suppressed);
}

static void count_suppressed(struct profile *profile, struct amount amount)
{
	profile->suppressed_bytes += amount.bytes;
	profile->suppressed_blocks += round_unsigned(amount.blocks);
}

static void add_share(struct builder *builder, struct site_group *group,
		      const struct heap_share *share, const struct scan *scan)
{
	struct profile *profile = builder->profile;
	struct profile_entry *entry = group_entry(builder, group);
	struct classes *classes = &profile->entry_classes.items[entry->details];
	bool is_lost = class_is_lost(share->block_class);
	if (profile->cost != COST_LOST || is_lost)
		classes->bytes[share->block_class] += share->amount.bytes;
	if (!is_lost && profile->cost != COST_LOST &&
	    map_find(&profile->scans.departed, scan->image))
		classes->departed += share->amount.bytes;
	if (!is_lost)
		return;
	classes->lost_blocks += share->amount.blocks;
	classes->has_sure_loss |= !(scan->flags & SCAN_DOUBTS);
	classes->has_uncertain_loss |= (scan->flags & SCAN_UNCERTAINTIES) != 0;
	entry->has_uncertain_loss = classes->has_uncertain_loss;
	if (profile->cost == COST_LOST) {
		entry->value += share->amount.bytes;
		entry->variance += share->amount.bytes_variance;
		group->count += share->amount.blocks;
	}
	/* A walk has counted the blocks that sampling left out, so they need no estimate. */
	bool is_walked = scan->flags & SCAN_WALKED;
	block_sum_add(&profile->lost,
		      is_walked ? share->recorded
				: (struct block_sum){ share->amount.bytes,
						      round_unsigned(share->amount.blocks) });
	profile->is_loss_estimated |= !is_walked && profile->estimated;
}

static void remove_share(struct builder *builder, struct site_group *group,
			 const struct heap_share *share)
{
	struct profile_entry *entry = group_entry(builder, group);
	entry->value -= share->amount.bytes;
	entry->variance = fmax(entry->variance - share->amount.bytes_variance, 0);
	group->count -= share->amount.blocks;
	/* A block counts for at least one, so anything less is an error of rounding. */
	group->is_hidden = group->count < 0.5;
}

struct error *builder_classify(struct builder *builder)
{
	struct profile *profile = builder->profile;
	const struct heap *heap = builder->analysis->heap;
	bool is_of_lost = profile->cost == COST_LOST;
	TRY(VECTOR_EXTEND(&builder->is_share_suppressed, heap->shares.count));
	if (heap->shares.count)
		TRY(VECTOR_EXTEND(&profile->entry_classes, profile->entries.count));
	for (uint32_t id = 0; id < heap->shares.count; id++)
		TRY(match_leader(builder, heap_share(heap, id),
				 &builder->is_share_suppressed.items[id]));
	if (is_of_lost) {
		profile->suppressed_bytes = profile->suppressed_blocks = profile->runtime_bytes = 0;
		VECTOR_FOR_EACH(group, &builder->groups.list) {
			struct profile_entry *entry = group_entry(builder, group);
			entry->value = group->freed_lately = 0;
			entry->variance = group->count = 0;
		}
	}

	for (uint32_t id = 0; id < heap->shares.count; id++) {
		const struct heap_share *share = heap_share(heap, id);
		struct site_group *group = group_of_site(builder, share->site);
		bool is_shown = group && !group->is_hidden;
		if (is_shown && !builder->is_share_suppressed.items[id]) {
			add_share(builder, group, share, scans_latest(&heap->scans, group->owner));
		} else if (is_of_lost && class_is_lost(share->block_class)) {
			count_suppressed(profile, share->amount);
		} else if (is_shown) {
			count_suppressed(profile, share->amount);
			remove_share(builder, group, share);
		}
	}
	block_sum_add(&profile->lost, sum_of_lost(profile->scans.unrecorded));
	return NULL;
}

static int most_unrecorded_first(const void *left_holder, const void *right_holder)
{
	const struct holder *left = left_holder;
	const struct holder *right = right_holder;
	return COMPARE(right->unrecorded.bytes, left->unrecorded.bytes)
		       ?: COMPARE(left->parent, right->parent);
}

struct error *builder_find_holders(struct builder *builder)
{
	struct profile *profile = builder->profile;
	struct holder_tree *tree = &profile->holders;
	/* A finding keeps the blocks of departed processes, so it needs their paths too. */
	TRY(holder_tree_init(tree, profile->playback, &profile->scans.scans, NULL, &builder->own));
	struct intern_table kinds CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&kinds, struct holder, parent);
	for (uint32_t id = 1; id < tree->holders.count; id++) {
		const struct holder *holder = holder_at(tree, id);
		if (!holder->is_lost || !holder->unrecorded.blocks)
			continue;
		uint32_t kind;
		TRY(intern_table_add(&kinds,
				     &(struct holder){ holder->title, id, .call = holder->call },
				     &kind));
		holder_add_own(intern_table_row(&kinds, kind), holder);
	}
	for (uint32_t id = 0; id < kinds.count; id++)
		TRY(VECTOR_PUSH(&profile->unrecorded_losses,
				*(struct holder *)intern_table_row(&kinds, id)));
	VECTOR_SORT(&profile->unrecorded_losses, most_unrecorded_first);
	return NULL;
}
