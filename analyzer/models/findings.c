#include "analyzer/models/findings.h"

#include <string.h>

#include "analyzer/models/candidates.h"

static bool counts_in(const struct finding *finding, const struct site_group *group)
{
	return group->count > 0 || (finding->verdict.freed_at_shutdown && group->freed_lately);
}

static uint64_t weight_in(const struct sorter *sorter, const struct finding *finding,
			  const struct site_group *group)
{
	return site_group_entry(sorter->groups, group)->value +
	       (finding->verdict.freed_at_shutdown ? group->freed_lately : 0);
}

uint32_t telling_caller(const struct own_frames *own, uint32_t call)
{
	const struct symbols *symbols = own->symbols;
	uint32_t nearest = own_frames_caller(own, call);
	if (!nearest)
		return CALL_EMPTY;
	const struct function *function = function_of_call(symbols, call);
	uint32_t caller = call_is_bare(symbols, symbols_call(symbols, call)) ? nearest : CALL_EMPTY;
	while (caller && call_is_bare(symbols, symbols_call(symbols, caller)))
		caller = own_frames_caller(own, caller);
	if (caller)
		return caller;
	caller = strstr(function->module_name, ".so") ? nearest : CALL_EMPTY;
	while (caller && function_of_call(symbols, caller)->module == function->module)
		caller = own_frames_caller(own, caller);
	return caller ?: nearest;
}

void finding_add_caller(struct finding *finding, uint32_t caller, uint64_t weight,
			uint64_t weights[CALLERS_KEPT])
{
	finding->caller_count++;
	for (int place = CALLERS_KEPT - 1; place >= 0 && weight > weights[place]; place--) {
		if (place + 1 < CALLERS_KEPT) {
			weights[place + 1] = weights[place];
			finding->callers[place + 1] = finding->callers[place];
		}
		weights[place] = weight;
		finding->callers[place] = caller;
	}
}

static struct error *rank_callers(struct sorter *sorter, struct candidate rest,
				  struct finding *finding)
{
	for (size_t index = 0; index < rest.count; index++)
		TRY(member_move_cursor(sorter, &rest.members[index],
				       telling_caller(sorter->own, rest.members[index].own_call)));
	TRY(candidate_sort(rest));
	uint64_t weights[CALLERS_KEPT] = { 0 };
	while (rest.count) {
		struct candidate run = candidate_take_run(&rest);
		uint64_t weight = 0;
		for (size_t index = 0; index < run.count; index++) {
			const struct site_group *group = member_group(sorter, &run.members[index]);
			weight += counts_in(finding, group) + weight_in(sorter, finding, group);
		}
		if (weight && run.members->cursor)
			finding_add_caller(finding, run.members->cursor, weight, weights);
	}
	return NULL;
}

struct error *ids_keep_distinct(id_list *ids)
{
	TRY(id_list_sort(ids));
	size_t kept = 0;
	VECTOR_FOR_EACH(id, ids) {
		if (!kept || *id != ids->items[kept - 1])
			ids->items[kept++] = *id;
	}
	ids->count = kept;
	return NULL;
}

static struct error *sum_up(struct sorter *sorter, struct candidate candidate,
			    struct finding *finding)
{
	const struct heap *heap = sorter->groups->heap;
	id_list calls CLEANUP(vector_deinit) = { 0 };
	uint64_t largest = 0;
	for (size_t index = 0; index < candidate.count; index++) {
		const struct site_group *group = member_group(sorter, &candidate.members[index]);
		const struct profile_entry *entry = site_group_entry(sorter->groups, group);
		if (!counts_in(finding, group))
			continue;
		if (!calls.count || weight_in(sorter, finding, group) > largest) {
			largest = weight_in(sorter, finding, group);
			finding->call = candidate.members[index].own_call;
			finding->whole_call = entry->call;
			finding->image = entry->image;
		}
		finding->label = entry->label;
		finding->bytes += entry->value;
		finding->blocks += entry->count;
		finding->variance += entry->variance;
		finding->oldest_age = MAX(finding->oldest_age, entry->oldest_age);
		finding->uncertain |= entry_is_uncertain(entry);
		struct classes classes = entry_classes(sorter->groups->profile, entry);
		classes_add(&finding->classes, &classes);
		finding->is_running |= heap_is_running(heap, group->owner);
		TRY(VECTOR_PUSH(&calls, entry->call));
		if (entry->image)
			TRY(VECTOR_PUSH(&finding->pids,
					catalog_image(heap->playback->catalog, entry->image)->pid));
	}
	TRY(ids_keep_distinct(&calls));
	TRY(ids_keep_distinct(&finding->pids));
	finding->stack_count = calls.count;
	struct own_title title = own_frames_title(sorter->own, finding->whole_call);
	finding->relay = title.relay;
	finding->has_own_frame = title.is_own;
	return rank_callers(sorter, candidate, finding);
}

void finding_add_figures(struct finding *sum, const struct finding *part)
{
	sum->bytes += part->bytes;
	sum->blocks += part->blocks;
	sum->variance += part->variance;
	sum->oldest_age = MAX(sum->oldest_age, part->oldest_age);
	sum->uncertain |= part->uncertain;
	sum->is_running |= part->is_running;
	sum->stack_count += part->stack_count;
	classes_add(&sum->classes, &part->classes);
}

int findings_compare(const struct finding *left, const struct finding *right)
{
	double left_rise = verdict_is_suspect(&left->verdict) ? left->verdict.rise : 0;
	double right_rise = verdict_is_suspect(&right->verdict) ? right->verdict.rise : 0;
	return COMPARE(finding_is_growing(right), finding_is_growing(left))
		       ?: COMPARE(right->verdict.rate, left->verdict.rate)
		       ?: COMPARE(classes_lost(&right->classes), classes_lost(&left->classes))
		       ?: COMPARE(right_rise, left_rise)
		       ?: COMPARE(right->bytes, left->bytes) ?: COMPARE(right->blocks, left->blocks);
}

static int compare_candidates(const void *left_index, const void *right_index, void *findings)
{
	const struct finding *left = (struct finding *)findings + *(const uint32_t *)left_index;
	const struct finding *right = (struct finding *)findings + *(const uint32_t *)right_index;
	return findings_compare(left, right) ?: COMPARE(left, right);
}

static void tell_members(const struct sorter *sorter, struct candidate candidate, uint32_t finding)
{
	enum reason reason = candidate.verdict.reason;
	bool is_doubted = reason == REASON_REPLACES || reason == REASON_RSS_FLAT ||
			  reason == REASON_RSS_SHARED;
	for (size_t index = 0; index < candidate.count; index++) {
		struct profile_entry *entry = member_entry(sorter, &candidate.members[index]);
		member_group(sorter, &candidate.members[index])->finding = finding;
		if (!verdict_is_growing(&candidate.verdict) &&
		    entry_is_growing(sorter->groups->profile, entry))
			entry->verdict = is_doubted ? reason : REASON_OUTWEIGHED;
	}
}

struct error *findings_build(struct site_groups *groups, const struct own_frames *own,
			     finding_list *findings)
{
	struct sorter sorter CLEANUP(sorter_deinit) = { groups, .own = own };
	TRY(sorter_find_candidates(&sorter));

	finding_list unranked CLEANUP(findings_deinit) = { 0 };
	id_list order CLEANUP(vector_deinit) = { 0 };
	TRY(VECTOR_EXTEND(&unranked, sorter.candidates.count));
	for (uint32_t index = 0; index < unranked.count; index++) {
		unranked.items[index].verdict = sorter.candidates.items[index].verdict;
		TRY(sum_up(&sorter, sorter.candidates.items[index], &unranked.items[index]));
		if (unranked.items[index].stack_count)
			TRY(VECTOR_PUSH(&order, index));
	}
	id_list_sort_with(&order, compare_candidates, unranked.items);
	VECTOR_FOR_EACH(index, &order) {
		TRY(VECTOR_PUSH(findings, unranked.items[*index]));
		unranked.items[*index] = (struct finding){ 0 };
		tell_members(&sorter, sorter.candidates.items[*index], findings->count);
	}
	return NULL;
}

void findings_deinit(finding_list *findings)
{
	VECTOR_FOR_EACH(finding, findings) {
		vector_deinit(&finding->pids);
		vector_deinit(&finding->sites);
		vector_deinit(&finding->parts);
	}
	vector_deinit(findings);
}
