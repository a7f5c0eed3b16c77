#include "analyzer/models/holders.h"

#include "analyzer/models/holder_names.h"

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
	const struct breakdown_row *left = left_row;
	const struct breakdown_row *right = right_row;
	return COMPARE(sum_of_all(right->by_class).bytes, sum_of_all(left->by_class).bytes)
		       ?: COMPARE(left->key, right->key);
}

/* These records do not tell a forked process's own blocks from those that it inherited. */
static struct error *break_down(struct holders *holders, enum scan_record record,
				breakdown_rows *rows)
{
	struct map types CLEANUP(map_deinit) = { 0 };
	struct intern_table table CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&table, struct breakdown_row, by_class);
	VECTOR_FOR_EACH(scan, &holders->scans.scans) {
		bool only_lost = map_find(&holders->scans.departed, (*scan)->image);
		VECTOR_FOR_EACH(row, &(*scan)->rows) {
			if (row->record != record || (*scan)->flags & SCAN_INHERITED ||
			    (only_lost && !class_is_lost(row->variant)))
				continue;
			uint32_t id;
			TRY(name_type(holders->playback->catalog, &types, row->label, &id));
			struct breakdown_row key = { .key = record == SCAN_TYPE ? id
										: row->detail };
			TRY(intern_table_add(&table, &key, &id));
			struct breakdown_row *sums = intern_table_row(&table, id);
			block_sum_add(&sums->by_class[class_of_variant(row->variant)], row->sum);
		}
	}
	for (uint32_t id = 0; id < table.count; id++)
		TRY(VECTOR_PUSH(rows, *(struct breakdown_row *)intern_table_row(&table, id)));
	VECTOR_SORT(rows, by_bytes);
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
	TRY(holder_tree_init(&before, holders->playback, first_scans, &holders->scans.departed,
			     own));
	TRY(holder_changes_measure(&holders->changes, &holders->tree, &before));
	HOLDER_FOR_EACH_CHILD(root, &holders->tree, 0) {
		if (holders->changes.items[root] > 0)
			TRY(VECTOR_PUSH(&holders->grown, follow_growth(holders, root)));
	}
	id_list_sort_with(&holders->grown, by_root_growth, holders);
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
		if ((*scan)->flags & SCAN_INHERITED &&
		    !map_find(&holders->scans.departed, (*scan)->image))
			block_sum_add(&inherited, sum_of_all((*scan)->unrecorded));
	}
	if (!inherited.blocks)
		return NULL;
	return warnings_add(&holders->warnings, WARNING_REMARK,
			    "%s that forked processes inherited is left out, and so are those "
			    "processes' sizes and types",
			    format_size(inherited.bytes).text);
}

struct error *holders_read(struct holders *holders, struct analysis *analysis)
{
	analysis->space = SPACE_HEAP;
	if (!analysis_offers(analysis, COST_LOST))
		return scans_error_of_none(&(struct scans){ .playback = analysis->playback });
	TRY(analysis_want(analysis, COST_LOST));
	TRY(playback_run(analysis->playback));
	return holders_build(holders, analysis);
}

struct error *holders_build(struct holders *holders, struct analysis *analysis)
{
	const struct playback *playback = holders->playback = analysis->playback;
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
	TRY(holder_tree_init(&holders->tree, playback, &holders->scans.scans,
			     &holders->scans.departed, &own));
	if (holders->first_moment != UINT64_MAX)
		TRY(find_growth(holders, &first_scans, &own));
	TRY(break_down(holders, SCAN_TYPE, &holders->types));
	TRY(break_down(holders, SCAN_SIZES, &holders->sizes));
	TRY(scan_coverage_warn_of_departed(&holders->scans, playback, holders->scans.departed_bytes,
					   &holders->warnings));
	TRY(warn_of_inherited(holders));
	TRY(coverage_assess(playback, SOURCE_HEAP, true, &holders->coverage, &holders->warnings));
	return scan_coverage_amend(&holders->scans, &holders->coverage, &holders->warnings);
}
