#include "analyzer/models/candidates.h"

#include "analyzer/models/trend.h"
#include "analyzer/symbols/runtime_names.h"

enum { DEEPEST_SPLIT = 6 };

void sorter_deinit(struct sorter *sorter)
{
	intern_table_deinit(&sorter->lines);
	vector_deinit(&sorter->line_of_place);
	vector_deinit(&sorter->times_of_twin);
	vector_deinit(&sorter->members);
	vector_deinit(&sorter->candidates);
}

struct place finding_line(const struct symbols *symbols, uint32_t call, uint32_t label)
{
	struct place line = { .function = UINT32_MAX };
	if (call > CALL_CUT)
		line = *symbols_place(symbols, symbols_call(symbols, call)->place);
	/* A JIT compiles a function several times, to other addresses. */
	if (call > CALL_CUT && is_named_jit_code(symbols, symbols_function(symbols, line.function)))
		line.address = 0;
	line.inlined = label; /* A slab's caches stay apart. */
	return line;
}

static struct error *find_line(struct sorter *sorter, uint32_t call, uint32_t label, uint32_t *id)
{
	struct place line = finding_line(sorter->own->symbols, call, label);
	return intern_table_add(&sorter->lines, &line, id);
}

struct error *member_move_cursor(struct sorter *sorter, struct finding_member *member,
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

struct error *candidate_sort(struct candidate all)
{
	TRY(SORT_BY_MEMBER(all.members, all.count, group));
	return SORT_BY_MEMBER(all.members, all.count, key);
}

static struct error *sort_by_owner(const struct sorter *sorter, struct candidate all)
{
	for (size_t index = 0; index < all.count; index++)
		all.members[index].key = member_group(sorter, &all.members[index])->owner;
	return candidate_sort(all);
}

struct candidate candidate_take_run(struct candidate *rest)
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
			*entry_verdict(groups->profile, member_entry(sorter, candidate->members));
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
		struct candidate part = candidate_take_run(&rest);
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
	const struct function *function = function_of_call(symbols, call);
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
		uint32_t call = candidate_take_run(&rest).members->cursor;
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
		TRY(member_move_cursor(sorter, member,
				       own_frames_caller(sorter->own, member->cursor)));
	TRY(candidate_sort(whole));
	bool is_alike;
	TRY(may_be_recompiled(sorter->own, whole, &is_alike));
	if (is_alike)
		return tell_processes_apart(sorter, whole, trend);
	for (struct candidate rest = whole; rest.count;) {
		struct candidate part = candidate_take_run(&rest);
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
	TRY(candidate_sort(whole));
	struct candidate others = whole;
	struct candidate growing = candidate_take_run(&others);
	if (others.count) {
		judge(sorter, &growing);
		judge(sorter, &others);
	}
	/*
	 * A caller that only takes over another's blocks, as updates do from a first load, is no
	 * leak.
	 */
	if (!others.count || !verdict_is_growing(&growing.verdict) ||
	    verdict_is_growing(&others.verdict) ||
	    (!verdict_is_growing(&whole.verdict) && !growing.verdict.freed_at_shutdown &&
	     fabs(others.verdict.rise + growing.verdict.rise) < growing.verdict.rise / 2))
		return VECTOR_PUSH(&sorter->candidates, whole);
	TRY(VECTOR_PUSH(&sorter->candidates, growing));
	return VECTOR_PUSH(&sorter->candidates, others);
}

struct error *sorter_find_candidates(struct sorter *sorter)
{
	const struct site_groups *groups = sorter->groups;
	INTERN_TABLE_INIT(&sorter->lines, struct place, frame);
	TRY(VECTOR_EXTEND(&sorter->line_of_place, sorter->own->symbols->places.count));
	TRY(VECTOR_EXTEND(&sorter->times_of_twin, groups->list.count));
	for (uint32_t id = 0; id < groups->list.count; id++) {
		const struct profile_entry *entry = &groups->profile->entries.items[id];
		if (groups->list.items[id].is_hidden)
			continue;
		struct finding_member member = { id, groups->list.items[id].twin, entry->label,
						 .own_call = own_frames_first(sorter->own,
									      entry->call) };
		TRY(member_move_cursor(sorter, &member, member.own_call));
		TRY(VECTOR_PUSH(&sorter->members, member));
	}
	struct candidate rest = { sorter->members.items, .count = sorter->members.count };
	TRY(candidate_sort(rest));
	while (rest.count)
		TRY(add_candidates(sorter, candidate_take_run(&rest)));
	VECTOR_FOR_EACH(candidate, &sorter->candidates)
		TRY(sort_by_owner(sorter, *candidate));
	return rss_budget_apply(groups, &sorter->candidates);
}
