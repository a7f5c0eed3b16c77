#include "analyzer/models/findings.h"

#include <string.h>

#include "analyzer/models/trend.h"
#include "analyzer/symbols/runtime_names.h"

enum {
	DEEPEST_SPLIT = 6,
	/* Among many callers or processes, one will seem to grow by chance. */
	STRENGTH_OF_A_PART = 2,
};

struct sorter {
	struct site_groups *groups;
	const struct own_frames *own;
	struct intern_table lines; /* places, whether inlined or not */
	id_list line_of_place; /* plus one; for members without a label */
	id_list times_of_twin; /* by group; all 0 but while a candidate is judged */
	VECTOR(struct finding_member) members;
	candidate_list candidates;
};

static void sorter_deinit(struct sorter *sorter)
{
	intern_table_deinit(&sorter->lines);
	vector_deinit(&sorter->line_of_place);
	vector_deinit(&sorter->times_of_twin);
	vector_deinit(&sorter->members);
	vector_deinit(&sorter->candidates);
}

static struct site_group *group_of(const struct sorter *sorter, const struct finding_member *member)
{
	return &sorter->groups->list.items[member->group];
}

static struct profile_entry *entry_of(const struct sorter *sorter,
				      const struct finding_member *member)
{
	return &sorter->groups->profile->entries.items[member->group];
}

static struct error *find_line(struct sorter *sorter, uint32_t call, uint32_t label, uint32_t *id)
{
	const struct symbols *symbols = sorter->own->symbols;
	struct place line = { .function = UINT32_MAX };
	if (call > CALL_CUT)
		line = *symbols_place(symbols, symbols_call(symbols, call)->place);
	/* A JIT compiles a function several times, to other addresses. */
	if (call > CALL_CUT && is_named_jit_code(symbols, symbols_function(symbols, line.function)))
		line.address = 0;
	line.inlined = label; /* A slab's caches stay apart. */
	return intern_table_add(&sorter->lines, &line, id);
}

static struct error *move_cursor(struct sorter *sorter, struct finding_member *member,
				 uint32_t call)
{
	member->cursor = call;
	if (call <= CALL_CUT || member->label)
		return find_line(sorter, call, member->label, &member->key);
	uint32_t *known =
		&sorter->line_of_place.items[symbols_call(sorter->own->symbols, call)->place];
	if (!*known) {
		TRY(find_line(sorter, call, 0, known));
		++*known;
	}
	member->key = *known - 1;
	return NULL;
}

static struct error *sort_by_key(struct candidate all)
{
	TRY(SORT_BY_MEMBER(all.members, all.count, group));
	return SORT_BY_MEMBER(all.members, all.count, key);
}

static struct error *sort_by_owner(const struct sorter *sorter, struct candidate all)
{
	for (size_t index = 0; index < all.count; index++)
		all.members[index].key = group_of(sorter, &all.members[index])->owner;
	return sort_by_key(all);
}

/* Takes the members with the first key off a sorted candidate. */
static struct candidate take_run(struct candidate *rest)
{
	struct candidate run = { .members = rest->members };
	while (run.count < rest->count && rest->members[run.count].key == rest->members->key)
		run.count++;
	rest->members += run.count;
	rest->count -= run.count;
	return run;
}

static void judge(const struct sorter *sorter, struct candidate *candidate)
{
	const struct site_groups *groups = sorter->groups;
	if (candidate->count == 1) {
		candidate->verdict =
			*entry_verdict(groups->profile, entry_of(sorter, candidate->members));
		return;
	}
	struct evidence evidence = { 0 };
	uint32_t *times = sorter->times_of_twin.items;
	for (size_t index = 0; index < candidate->count; index++)
		times[candidate->members[index].twin]++;
	for (size_t index = 0; index < candidate->count; index++) {
		uint32_t twin = candidate->members[index].twin;
		if (times[twin])
			site_group_add_evidence(groups, &groups->list.items[twin], times[twin],
						&evidence);
		times[twin] = 0;
	}
	candidate->verdict = trend_judge(&evidence);
}

static enum trend trend_of_part(const struct verdict *verdict, enum trend of_whole)
{
	enum trend trend = verdict_trend(verdict);
	bool is_weak = trend == TREND_GROWING && verdict->strength < STRENGTH_OF_A_PART;
	return trend == TREND_UNKNOWN || is_weak ? of_whole : trend;
}

/* One process may leak among many, but an idle one is no reason for a split. */
static struct error *tell_processes_apart(const struct sorter *sorter, struct candidate whole,
					  enum trend trend)
{
	TRY(sort_by_owner(sorter, whole));
	for (struct candidate rest = whole; rest.count;) {
		struct candidate part = take_run(&rest);
		if (part.count < whole.count && trend != TREND_GROWING)
			judge(sorter, &part);
		enum trend of_part = trend_of_part(&part.verdict, trend);
		for (size_t index = 0; index < part.count; index++)
			part.members[index].trend = of_part;
	}
	return NULL;
}

static uint32_t function_at(const struct symbols *symbols, uint32_t call)
{
	return symbols_place(symbols, symbols_call(symbols, call)->place)->function;
}

/* Whether the frame may stand for a function that has another frame once it is compiled anew. */
static bool is_passing_form(const struct symbols *symbols, uint32_t call)
{
	const struct function *function = symbols_function(symbols, function_at(symbols, call));
	return is_interpreter(function->name) ||
	       (function_is_jit_code(symbols, function) && !function->symbol[0]);
}

/*
 * Whether the members' cursors may differ only by what a JIT has done meanwhile. That includes
 * inlining, after which a caller's own caller stands in its place. They must be sorted.
 */
static struct error *may_be_recompiled(const struct own_frames *own, struct candidate whole,
				       bool *may)
{
	const struct symbols *symbols = own->symbols;
	struct map compiled CLEANUP(map_deinit) = { 0 };
	*may = false;
	for (struct candidate rest = whole; rest.count;) {
		uint32_t call = take_run(&rest).members->cursor;
		if (call <= CALL_CUT)
			continue;
		*may |= is_passing_form(symbols, call);
		uint32_t function = function_at(symbols, call);
		if (is_named_jit_code(symbols, symbols_function(symbols, function)))
			TRY(map_set(&compiled, function, 0));
	}
	for (size_t index = 0; compiled.count && index < whole.count && !*may; index++) {
		uint32_t cursor = whole.members[index].cursor;
		uint32_t call = cursor;
		for (int depth = 0; depth < DEEPEST_SPLIT && (call = own_frames_caller(own, call));
		     depth++)
			*may |= function_at(symbols, call) != function_at(symbols, cursor) &&
				map_find(&compiled, function_at(symbols, call));
	}
	return NULL;
}

/* Gives each member its trend. They share their frames up to their cursors. */
static struct error *tell_callers_apart(struct sorter *sorter, struct candidate whole,
					enum trend trend, int depth)
{
	if (whole.count == 1 || depth == DEEPEST_SPLIT)
		return tell_processes_apart(sorter, whole, trend);
	for (struct finding_member *member = whole.members; member < whole.members + whole.count;
	     member++)
		TRY(move_cursor(sorter, member, own_frames_caller(sorter->own, member->cursor)));
	TRY(sort_by_key(whole));
	bool is_alike;
	TRY(may_be_recompiled(sorter->own, whole, &is_alike));
	if (is_alike)
		return tell_processes_apart(sorter, whole, trend);
	for (struct candidate rest = whole; rest.count;) {
		struct candidate part = take_run(&rest);
		if (part.count < whole.count)
			judge(sorter, &part);
		TRY(tell_callers_apart(sorter, part, trend_of_part(&part.verdict, trend),
				       depth + 1));
	}
	return NULL;
}

static struct error *add_candidates(struct sorter *sorter, struct candidate whole)
{
	judge(sorter, &whole);
	if (whole.verdict.reason != REASON_TOO_SHORT)
		TRY(tell_callers_apart(sorter, whole, verdict_trend(&whole.verdict), 0));
	for (size_t index = 0; index < whole.count; index++)
		whole.members[index].key = whole.members[index].trend != TREND_GROWING;
	TRY(sort_by_key(whole));
	struct candidate others = whole;
	struct candidate growing = take_run(&others);
	if (others.count) {
		judge(sorter, &growing);
		judge(sorter, &others);
	}
	/* A caller that only takes over another's blocks, as updates do from a first load, is no
	 * leak. */
	if (!others.count || verdict_trend(&growing.verdict) != TREND_GROWING ||
	    verdict_trend(&others.verdict) == TREND_GROWING ||
	    (verdict_trend(&whole.verdict) != TREND_GROWING && !growing.verdict.freed_at_shutdown &&
	     fabs(others.verdict.rise + growing.verdict.rise) < growing.verdict.rise / 2))
		return VECTOR_PUSH(&sorter->candidates, whole);
	TRY(VECTOR_PUSH(&sorter->candidates, growing));
	return VECTOR_PUSH(&sorter->candidates, others);
}

static struct error *find_candidates(struct sorter *sorter)
{
	const struct site_groups *groups = sorter->groups;
	TRY(VECTOR_EXTEND(&sorter->line_of_place, sorter->own->symbols->places.count));
	TRY(VECTOR_EXTEND(&sorter->times_of_twin, groups->list.count));
	for (uint32_t id = 0; id < groups->list.count; id++) {
		const struct profile_entry *entry = &groups->profile->entries.items[id];
		if (groups->list.items[id].is_hidden)
			continue;
		struct finding_member member = { id, groups->list.items[id].twin, entry->label,
						 .own_call = own_frames_first(sorter->own,
									      entry->call) };
		TRY(move_cursor(sorter, &member, member.own_call));
		TRY(VECTOR_PUSH(&sorter->members, member));
	}
	struct candidate rest = { sorter->members.items, .count = sorter->members.count };
	TRY(sort_by_key(rest));
	while (rest.count)
		TRY(add_candidates(sorter, take_run(&rest)));
	VECTOR_FOR_EACH(candidate, &sorter->candidates)
		TRY(sort_by_owner(sorter, *candidate));
	return rss_budget_apply(groups, &sorter->candidates);
}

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

/* The caller that tells most has a name, and for a named frame in a library, is outside of it. */
static uint32_t telling_caller(const struct own_frames *own, uint32_t call)
{
	const struct symbols *symbols = own->symbols;
	uint32_t nearest = own_frames_caller(own, call);
	if (!nearest)
		return CALL_EMPTY;
	const struct function *function = call_function(symbols, symbols_call(symbols, call));
	uint32_t caller = call_is_bare(symbols, symbols_call(symbols, call)) ? nearest : CALL_EMPTY;
	while (caller && call_is_bare(symbols, symbols_call(symbols, caller)))
		caller = own_frames_caller(own, caller);
	if (caller)
		return caller;
	caller = strstr(function->module_name, ".so") ? nearest : CALL_EMPTY;
	while (caller &&
	       call_function(symbols, symbols_call(symbols, caller))->module == function->module)
		caller = own_frames_caller(own, caller);
	return caller ?: nearest;
}

static struct error *rank_callers(struct sorter *sorter, struct candidate rest,
				  struct finding *finding)
{
	for (size_t index = 0; index < rest.count; index++)
		TRY(move_cursor(sorter, &rest.members[index],
				telling_caller(sorter->own, rest.members[index].own_call)));
	TRY(sort_by_key(rest));
	uint64_t weights[CALLERS_KEPT] = { 0 };
	while (rest.count) {
		struct candidate run = take_run(&rest);
		uint64_t weight = 0;
		for (size_t index = 0; index < run.count; index++) {
			const struct site_group *group = group_of(sorter, &run.members[index]);
			weight += counts_in(finding, group) + weight_in(sorter, finding, group);
		}
		if (!weight || !run.members->cursor)
			continue;
		finding->caller_count++;
		for (int place = CALLERS_KEPT - 1; place >= 0 && weight > weights[place]; place--) {
			if (place + 1 < CALLERS_KEPT) {
				weights[place + 1] = weights[place];
				finding->callers[place + 1] = finding->callers[place];
			}
			weights[place] = weight;
			finding->callers[place] = run.members->cursor;
		}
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
		const struct site_group *group = group_of(sorter, &candidate.members[index]);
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
		struct profile_entry *entry = entry_of(sorter, &candidate.members[index]);
		group_of(sorter, &candidate.members[index])->finding = finding;
		if (verdict_trend(&candidate.verdict) != TREND_GROWING &&
		    entry_is_growing(sorter->groups->profile, entry))
			entry->verdict = is_doubted ? reason : REASON_OUTWEIGHED;
	}
}

struct error *findings_build(struct site_groups *groups, const struct own_frames *own,
			     finding_list *findings)
{
	struct sorter sorter CLEANUP(sorter_deinit) = { groups, .own = own };
	INTERN_TABLE_INIT(&sorter.lines, struct place, frame);
	TRY(find_candidates(&sorter));

	finding_list unranked CLEANUP(findings_deinit) = { 0 };
	id_list order CLEANUP(vector_deinit) = { 0 };
	TRY(VECTOR_EXTEND(&unranked, sorter.candidates.count));
	for (uint32_t index = 0; index < unranked.count; index++) {
		unranked.items[index].verdict = sorter.candidates.items[index].verdict;
		TRY(sum_up(&sorter, sorter.candidates.items[index], &unranked.items[index]));
		if (unranked.items[index].stack_count)
			TRY(VECTOR_PUSH(&order, index));
	}
	if (order.count)
		qsort_r(order.items, order.count, sizeof(uint32_t), compare_candidates,
			unranked.items);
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
