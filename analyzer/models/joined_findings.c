/*
 * Gives each finding its holder, and joins those that one change would fix: a finding whose blocks
 * hang from another's lost ones, and those that rise together because one holds the others.
 */
#include "analyzer/models/ballots.h"
#include "analyzer/models/findings.h"
#include "analyzer/models/profile_builder.h"

/* A finding that is mostly held stays by itself, even if a little of it is lost with another. */
enum { LEAST_LOST_PART = 4 };

struct joining {
	const struct builder *builder;
	finding_list *separate;
	id_list head; /* by finding: one that it has joined, or itself */
	struct ballots roots;
	struct ballots holders;
	struct ballots leaders;
};

static void joining_deinit(struct joining *joining)
{
	vector_deinit(&joining->head);
	ballots_deinit(&joining->roots);
	ballots_deinit(&joining->holders);
	ballots_deinit(&joining->leaders);
}

/* The index of a separate finding, plus one; or 0. */
static uint32_t finding_of_site(const struct builder *builder, uint32_t site)
{
	const struct site_group *group = group_of_site(builder, site);
	return group ? group->finding : 0;
}

static uint32_t finding_of_stack(const struct builder *builder, uint32_t image, uint32_t stack)
{
	const struct map_entry *site = find_site(builder, image, stack);
	return site ? finding_of_site(builder, site->value) : 0;
}

static uint32_t head_of(struct joining *joining, uint32_t finding)
{
	uint32_t *head = joining->head.items;
	while (head[finding] != finding)
		finding = head[finding] = head[head[finding]];
	return finding;
}

static void join(struct joining *joining, uint32_t finding, uint32_t to)
{
	uint32_t head = head_of(joining, to);
	joining->head.items[head_of(joining, finding)] = head;
}

/* A finding's holder is the one with most of its blocks, under the root with most of them. */
static struct error *vote_on_holders(struct joining *joining, bool on_roots)
{
	const struct holder_tree *tree = &joining->builder->profile->holders;
	VECTOR_FOR_EACH(placed, &tree->placements) {
		const struct holder *holder = holder_at(tree, placed->holder);
		uint32_t finding = finding_of_stack(joining->builder, placed->image, placed->stack);
		if (!finding || holder->is_lost)
			continue;
		struct vote vote = { finding - 1, on_roots ? holder->root : placed->holder,
				     placed->is_below,
				     (double)placed->sum.bytes + (double)placed->sum.blocks };
		if (on_roots)
			TRY(ballots_add(&joining->roots, vote));
		else if (holder->root == ballots_result(&joining->roots, finding - 1).winner)
			TRY(ballots_add(&joining->holders, vote));
	}
	return NULL;
}

/* A table that doubles, or a sampled site, often lacks the evidence that its contents have. */
static bool rises_in_one_holder(const struct joining *joining, uint32_t index)
{
	const struct finding *finding = &joining->separate->items[index];
	/* Python's collector links unrelated objects to each other. */
	const struct symbols *symbols = joining->builder->profile->symbols;
	if (symbols_call(symbols, finding->call)->is_in_python)
		return false;
	return finding->holder && !finding_is_lost(finding) &&
	       (finding_is_growing(finding) || verdict_is_suspect(&finding->verdict)) &&
	       ballot_has_majority(ballots_result(&joining->roots, index));
}

/* `rising` has the finding of each holder whose own blocks rise. */
static uint32_t topmost_of(const struct joining *joining, const struct map *rising, uint32_t index)
{
	const struct holder_tree *tree = &joining->builder->profile->holders;
	for (uint32_t id = joining->separate->items[index].holder; id;
	     id = holder_at(tree, id)->parent) {
		const struct map_entry *above = map_find(rising, id);
		index = above ? above->value : index;
	}
	return index;
}

/* Findings under one holder that does not itself rise, as a server's object is, stay apart. */
static struct error *join_held(struct joining *joining)
{
	finding_list *separate = joining->separate;
	TRY(vote_on_holders(joining, true));
	TRY(vote_on_holders(joining, false));
	struct map rising CLEANUP(map_deinit) = { 0 };
	for (uint32_t index = 0; index < separate->count; index++) {
		struct finding *finding = &separate->items[index];
		struct ballot ballot = ballots_result(&joining->holders, index);
		bool is_below = ballot.example;
		finding->holder = classes_held(&finding->classes) ? ballot.winner : 0;
		if (rises_in_one_holder(joining, index) && !is_below &&
		    !map_find(&rising, finding->holder))
			TRY(map_set(&rising, finding->holder, index));
	}
	/* The growing findings come first, so the others know whether there is growth to join. */
	struct map with_growth CLEANUP(map_deinit) = { 0 };
	for (uint32_t index = 0; index < separate->count; index++) {
		if (!rises_in_one_holder(joining, index))
			continue;
		uint32_t topmost = topmost_of(joining, &rising, index);
		if (finding_is_growing(&separate->items[index]))
			TRY(map_set(&with_growth, topmost, 0));
		if (map_find(&with_growth, topmost))
			join(joining, index, topmost);
	}
	return NULL;
}

static struct error *join_lost(struct joining *joining)
{
	const struct builder *builder = joining->builder;
	const struct heap *heap = builder->analysis->heap;
	for (uint32_t id = 0; id < heap->shares.count; id++) {
		const struct heap_share *share = heap_share(heap, id);
		uint32_t finding = finding_of_site(builder, share->site);
		if (!finding || !class_is_lost(share->block_class) ||
		    builder->is_share_suppressed.items[id])
			continue;
		uint32_t image = heap_site(heap, share->site)->owner;
		uint32_t leader =
			share->leader ? finding_of_stack(builder, image, share->leader) : 0;
		TRY(ballots_add(&joining->leaders,
				(struct vote){ finding - 1, (leader ?: finding) - 1,
					       .weight = (double)share->amount.bytes +
							 share->amount.blocks }));
	}
	for (uint32_t index = 0; index < joining->separate->count; index++) {
		const struct finding *finding = &joining->separate->items[index];
		struct ballot ballot = ballots_result(&joining->leaders, index);
		if (ballot_has_majority(ballot) && joining->head.items[index] == index &&
		    classes_lost(&finding->classes) >= finding->bytes / LEAST_LOST_PART)
			join(joining, index, ballot.winner);
	}
	return NULL;
}

static struct error *append_ids(id_list *list, const id_list *more)
{
	VECTOR_FOR_EACH(id, more)
		TRY(VECTOR_PUSH(list, *id));
	return NULL;
}

static void add_figures_and_growth(struct finding *sum, const struct finding *part)
{
	finding_add_figures(sum, part);
	if (!finding_is_growing(sum) && finding_is_growing(part)) {
		sum->verdict = part->verdict;
	} else if (finding_is_growing(part)) {
		sum->verdict.rate += part->verdict.rate;
		sum->verdict.freed_at_shutdown += part->verdict.freed_at_shutdown;
	}
}

static struct error *add_part(struct finding *sum, const finding_list *separate, uint32_t index)
{
	const struct finding *part = &separate->items[index];
	if (sum->parts.count) {
		add_figures_and_growth(sum, part);
	} else {
		*sum = *part;
		sum->pids = sum->sites = (id_list){ 0 };
	}
	TRY(append_ids(&sum->pids, &part->pids));
	TRY(append_ids(&sum->sites, &part->sites));
	return VECTOR_PUSH(&sum->parts, index);
}

static int by_rank(const void *left_finding, const void *right_finding)
{
	const struct finding *left = left_finding;
	const struct finding *right = right_finding;
	return findings_compare(left, right)
		       ?: COMPARE(left->parts.items[0], right->parts.items[0]);
}

struct error *builder_join_findings(struct builder *builder)
{
	struct profile *profile = builder->profile;
	finding_list *separate = &profile->separate_findings;
	struct joining joining CLEANUP(joining_deinit) = { builder, .separate = separate };
	for (uint32_t index = 0; index < separate->count; index++)
		TRY(VECTOR_PUSH(&joining.head, index));
	if (profile_has_scan(profile)) {
		TRY(join_held(&joining));
		TRY(join_lost(&joining));
	}

	id_list joined_at CLEANUP(vector_deinit) = { 0 };
	TRY(VECTOR_EXTEND(&joined_at, separate->count));
	for (uint32_t index = 0; index < separate->count; index++) {
		if (head_of(&joining, index) != index)
			continue;
		joined_at.items[index] = profile->findings.count;
		TRY(VECTOR_EXTEND(&profile->findings, profile->findings.count + 1));
		TRY(add_part(&profile->findings.items[joined_at.items[index]], separate, index));
	}
	for (uint32_t index = 0; index < separate->count; index++) {
		uint32_t head = head_of(&joining, index);
		if (head != index)
			TRY(add_part(&profile->findings.items[joined_at.items[head]], separate,
				     index));
	}
	VECTOR_FOR_EACH(finding, &profile->findings) {
		TRY(ids_keep_distinct(&finding->pids));
		TRY(ids_keep_distinct(&finding->sites));
	}
	VECTOR_SORT(&profile->findings, by_rank);
	return NULL;
}
