#include "analyzer/models/holders.h"

#include "analyzer/models/holder_names.h"
#include "common/hash.h"

void holders_deinit(struct holders *holders)
{
	holder_tree_deinit(&holders->tree);
	vector_deinit(&holders->types);
	vector_deinit(&holders->sizes);
	vector_deinit(&holders->changes);
	vector_deinit(&holders->grown);
	scan_coverage_deinit(&holders->scans);
	warnings_deinit(&holders->warnings);
}

static int by_bytes(const void *left_row, const void *right_row)
{
	const struct census_row *left = left_row;
	const struct census_row *right = right_row;
	return COMPARE(sum_of_all(right->by_class).bytes, sum_of_all(left->by_class).bytes)
		       ?: COMPARE(left->key, right->key);
}

/* These records do not tell a forked process's own blocks from those that it inherited. */
static struct error *take_census(struct holders *holders, enum scan_record record,
				 census_rows *rows)
{
	struct map types CLEANUP(map_deinit) = { 0 };
	struct intern_table table CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&table, struct census_row, by_class);
	VECTOR_FOR_EACH(scan, &holders->scans.scans) {
		VECTOR_FOR_EACH(row, &(*scan)->rows) {
			if (row->record != record || (*scan)->flags & SCAN_INHERITED)
				continue;
			uint32_t id;
			TRY(name_type(holders->playback->catalog, &types, row->label, &id));
			struct census_row key = { .key = record == SCAN_TYPE ? id : row->detail };
			TRY(intern_table_add(&table, &key, &id));
			struct census_row *sums = intern_table_row(&table, id);
			block_sum_add(&sums->by_class[class_of_variant(row->variant)], row->sum);
		}
	}
	for (uint32_t id = 0; id < table.count; id++)
		TRY(VECTOR_PUSH(rows, *(struct census_row *)intern_table_row(&table, id)));
	VECTOR_SORT(rows, by_bytes);
	return NULL;
}

struct matching {
	const struct holder_tree *now;
	const struct holder_tree *before;
	id_list earlier; /* by holder of now: the one that it was, or 0 */
	VECTOR(bool) is_taken; /* by holder of before */
};

static void matching_deinit(struct matching *matching)
{
	vector_deinit(&matching->earlier);
	vector_deinit(&matching->is_taken);
}

static uint64_t key_of(const struct holder *holder, bool is_exact)
{
	return is_exact ? hash_bytes(&holder->title, sizeof(holder->title)) : holder->title.type;
}

/*
 * A table's size changes as it grows, and old blocks get a likely origin once new ones are beside
 * them. So after the equal titles, what is left of each type is paired, the largest first.
 */
static struct error *match_children(struct matching *matching, uint32_t id, bool is_exact)
{
	struct map waiting CLEANUP(map_deinit) = { 0 };
	HOLDER_FOR_EACH_CHILD(child, matching->before, matching->earlier.items[id]) {
		uint64_t key = key_of(holder_at(matching->before, child), is_exact);
		if (!matching->is_taken.items[child] && !map_find(&waiting, key))
			TRY(map_set(&waiting, key, child));
	}
	HOLDER_FOR_EACH_CHILD(child, matching->now, id) {
		const struct holder *holder = holder_at(matching->now, child);
		const struct map_entry *found = map_find(&waiting, key_of(holder, is_exact));
		if (!found || matching->earlier.items[child] ||
		    matching->is_taken.items[found->value] ||
		    (!is_exact && holder->title.function &&
		     holder_at(matching->before, found->value)->title.function))
			continue;
		matching->earlier.items[child] = found->value;
		matching->is_taken.items[found->value] = true;
	}
	return NULL;
}

static struct error *measure_changes(struct holders *holders, const struct holder_tree *before)
{
	const struct holder_tree *now = &holders->tree;
	struct matching matching CLEANUP(matching_deinit) = { now, .before = before };
	TRY(VECTOR_EXTEND(&matching.earlier, now->holders.count));
	TRY(VECTOR_EXTEND(&matching.is_taken, before->holders.count));
	for (uint32_t id = 0; id < now->holders.count; id++) {
		uint32_t earlier = matching.earlier.items[id];
		uint64_t bytes = earlier || !id ? holder_at(before, earlier)->total.bytes : 0;
		TRY(VECTOR_PUSH(&holders->changes,
				(int64_t)(holder_at(now, id)->total.bytes - bytes)));
		if (earlier || !id)
			TRY(match_children(&matching, id, true));
		if (earlier)
			TRY(match_children(&matching, id, false));
	}
	return NULL;
}

static int by_root_growth(const void *left_id, const void *right_id, void *context)
{
	const struct holders *holders = context;
	uint32_t left = holder_at(&holders->tree, *(const uint32_t *)left_id)->root;
	uint32_t right = holder_at(&holders->tree, *(const uint32_t *)right_id)->root;
	return COMPARE(holders->changes.items[right], holders->changes.items[left])
		       ?: COMPARE(left, right);
}

static uint32_t follow_growth(const struct holders *holders, uint32_t id)
{
	int64_t most = holders->changes.items[id] / 3 * 2;
	for (uint32_t parent = 0; parent != id;) {
		parent = id;
		HOLDER_FOR_EACH_CHILD(child, &holders->tree, parent) {
			if (holders->changes.items[child] > most && id == parent)
				id = child;
		}
	}
	return id;
}

static struct error *find_growth(struct holders *holders, const scan_list *first_scans,
				 const struct own_frames *own)
{
	struct holder_tree before CLEANUP(holder_tree_deinit) = { 0 };
	TRY(holder_tree_init(&before, holders->playback, first_scans, own));
	TRY(measure_changes(holders, &before));
	HOLDER_FOR_EACH_CHILD(root, &holders->tree, 0) {
		if (holders->changes.items[root] > 0)
			TRY(VECTOR_PUSH(&holders->grown, follow_growth(holders, root)));
	}
	if (holders->grown.count)
		qsort_r(holders->grown.items, holders->grown.count, sizeof(uint32_t),
			by_root_growth, holders);
	return NULL;
}

/* Wrappers are known by all of their callers, so the leaks' stacks are needed too. */
static struct error *resolve_stacks(struct analysis *analysis)
{
	struct symbols *symbols = &analysis->playback->symbols;
	const struct heap *heap = analysis->heap;
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		if (heap_site(heap, id)->leaked.blocks > 0)
			TRY(symbols_request(symbols, heap_site(heap, id)->stack));
	}
	VECTOR_FOR_EACH(scan, &heap->scans.list)
		TRY(holder_tree_request(symbols, scan));
	return symbols_resolve(symbols);
}

static struct error *warn_of_inherited(struct holders *holders)
{
	struct block_sum inherited = { 0 };
	VECTOR_FOR_EACH(scan, &holders->scans.scans) {
		if ((*scan)->flags & SCAN_INHERITED)
			block_sum_add(&inherited, sum_of_all((*scan)->unrecorded));
	}
	if (!(holders->scans.flags & SCAN_INHERITED))
		return NULL;
	return warnings_add(&holders->warnings, WARNING_REMARK,
			    "%s that forked processes inherited is left out, and so are those "
			    "processes' sizes and types",
			    format_size(inherited.bytes).text);
}

struct error *holders_read(struct holders *holders, struct analysis *analysis)
{
	const struct playback *playback = holders->playback = analysis->playback;
	analysis->space = SPACE_HEAP;
	if (!analysis_offers(analysis, COST_LOST))
		return scans_error_of_none(&(struct scans){ .playback = playback });
	TRY(analysis_want(analysis, COST_LOST));
	TRY(playback_run(analysis->playback));
	const struct heap *heap = analysis->heap;
	TRY(scan_coverage_assess(&holders->scans, heap, false, &holders->warnings));
	if (!holders->scans.scans.count)
		return scans_error_of_none(&heap->scans);

	scan_list first_scans CLEANUP(vector_deinit) = { 0 };
	holders->first_moment = UINT64_MAX;
	VECTOR_FOR_EACH(latest, &holders->scans.scans) {
		const struct scan *first = scans_first(&heap->scans, (*latest)->image);
		TRY(VECTOR_PUSH(&first_scans, first));
		holders->latest_moment = MAX(holders->latest_moment, (*latest)->moment);
		if (first != *latest)
			holders->first_moment = MIN(holders->first_moment, first->moment);
	}
	TRY(resolve_stacks(analysis));
	struct own_frames own CLEANUP(own_frames_deinit) = { 0 };
	TRY(own_frames_init(&own, heap, &analysis->query.wrappers));
	TRY(holder_tree_init(&holders->tree, playback, &holders->scans.scans, &own));
	if (holders->first_moment != UINT64_MAX)
		TRY(find_growth(holders, &first_scans, &own));
	TRY(take_census(holders, SCAN_TYPE, &holders->types));
	TRY(take_census(holders, SCAN_SIZES, &holders->sizes));
	TRY(warn_of_inherited(holders));
	TRY(coverage_assess(playback, SOURCE_HEAP, true, &holders->coverage, &holders->warnings));
	return scan_coverage_amend(&holders->scans, &holders->coverage, &holders->warnings);
}
