#include "recorder/sources/scan/analysis.h"

#include "recorder/sources/scan/census.h"
#include "recorder/sources/scan/roots.h"
#include "recorder/sources/scan/unnamed_roots.h"
#include "recorder/system/free_memory.h"

/* What the steps after the finding of the blocks take, with some edges for each. */
enum { BYTES_PER_BLOCK = 28 };

void scan_analysis_deinit(struct scan_analysis *analysis)
{
	scanned_blocks_deinit(&analysis->blocks);
	types_deinit(&analysis->types);
	graph_deinit(&analysis->graph);
	forest_deinit(&analysis->forest);
	holders_deinit(&analysis->holders);
	free(analysis->leaders);
	vector_deinit(&analysis->census);
	*analysis = (struct scan_analysis){ 0 };
}

static struct error *link_all(struct scan_analysis *analysis, const struct subject *subject,
			      const uint32_t *labels, uint64_t *mapping_bytes)
{
	struct pointers pointers CLEANUP(pointers_deinit);
	TRY(pointers_init(&pointers, &analysis->blocks, &analysis->types, labels));
	TRY(pointers_link_blocks(&pointers, &analysis->graph));
	return roots_find(subject, &pointers, &analysis->graph, mapping_bytes);
}

static struct error *find_leaders(struct scan_analysis *analysis)
{
	const struct forest *forest = &analysis->forest;
	TRY_ALLOCATE(analysis->leaders, analysis->graph.block_count);
	for (size_t at = forest->held_count; at < analysis->graph.block_count; at++) {
		uint32_t block = forest->order[at];
		analysis->leaders[block] =
			forest->classes[block] == CLASS_LOST
				? origin_stack(analysis->blocks.origins.items[block])
				: analysis->leaders[forest->parents[block]];
	}
	return NULL;
}

/* What points to such a block may be an unknown one that is lost itself, or freed memory. */
static void doubt_foreign_blocks(struct scan_analysis *analysis)
{
	for (size_t block = 0; block < analysis->graph.block_count; block++) {
		if (analysis->blocks.origins.items[block] & ORIGIN_IS_FOREIGN &&
		    analysis->forest.classes[block] > CLASS_INDIRECT)
			analysis->forest.classes[block] = CLASS_UNSCANNED;
	}
}

/* What a complete recording lacks is a chunk that the allocator is in the middle of moving. */
static void doubt_unrecorded_blocks(struct scan_analysis *analysis)
{
	for (size_t block = 0; block < analysis->graph.block_count; block++) {
		if (!origin_is_recorded(analysis->blocks.origins.items[block]))
			analysis->forest.classes[block] = CLASS_UNSCANNED;
	}
}

static struct error *judge(struct scan_analysis *analysis, const struct subject *subject,
			   const uint32_t *labels)
{
	const struct scanned_blocks *blocks = &analysis->blocks;
	struct forest *forest = &analysis->forest;
	TRY(forest_init(forest, &analysis->graph));
	TRY(unnamed_roots_join(&analysis->graph, forest, labels));
	TRY(find_leaders(analysis));
	bool knows_holders = !blocks->is_partial || blocks->is_walked;
	TRY(holders_fold(&analysis->holders, blocks, labels, &analysis->graph, forest,
			 knows_holders ? 0 : forest->held_count));
	if (blocks->is_partial)
		doubt_foreign_blocks(analysis);
	if (subject->is_complete && subject->is_in_allocator)
		doubt_unrecorded_blocks(analysis);
	free(TAKE(forest->parents));
	free(TAKE(forest->order));
	free(TAKE(analysis->graph.first_edges));
	vector_deinit(&analysis->graph.edges);
	vector_deinit(&analysis->graph.root_edges);
	return census_count(blocks, forest->classes, labels, &analysis->census);
}

static struct error *add_space(struct scan_analysis *analysis, enum scan_space space,
			       uint64_t bytes, uint64_t blocks, uint64_t detail)
{
	struct event record = { .scan_record = SCAN_SPACE,
				.scan_variant = space,
				.scan.sum = { bytes, blocks, detail } };
	return bytes ? VECTOR_PUSH(&analysis->census, record) : NULL;
}

struct error *scan_analysis_run(struct scan_analysis *analysis, struct subject *subject)
{
	struct scanned_blocks *blocks = &analysis->blocks;
	TRY(scanned_blocks_complete(blocks, subject));
	if (blocks->spans.count > MOST_BLOCKS)
		return error_create("its heap has more blocks than a scan can hold");
	TRY(check_free_memory(blocks->spans.count * BYTES_PER_BLOCK));

	uint32_t *labels AUTO_FREE = NULL;
	uint64_t mapping_bytes;
	TRY(types_init(&analysis->types, subject));
	TRY(labels_find(blocks, &analysis->types, &labels));
	TRY(link_all(analysis, subject, labels, &mapping_bytes));
	snapshot_deinit(&subject->snapshot);

	TRY(judge(analysis, subject, labels));
	TRY(add_space(analysis, SCAN_FREE_CHUNKS, blocks->glibc.free_bytes,
		      blocks->glibc.free_chunks, blocks->glibc.resident_free_bytes));
	TRY(add_space(analysis, SCAN_OWN_MAPPINGS, mapping_bytes, 0, 0));
	return add_space(analysis, SCAN_UNREADABLE_PAGES, subject->unreadable_bytes, 0, 0);
}
