/*
 * What was resident before an attach has no events, and so no known use. A walk of the heap has
 * counted its blocks and free chunks, and this moves their bytes out of the unknown part.
 */
#include "analyzer/models/memory_process.h"

/* glibc keeps one word in front of each block. */
enum { CHUNK_HEADER = 8 };

/* Returns how much it could move. */
static uint64_t move(struct usage *usage, enum memory_part from, enum memory_part to,
		     uint64_t wanted)
{
	uint64_t moved = MIN(usage->parts[from], wanted);
	usage->parts[from] -= moved;
	usage->parts[to] += moved;
	return moved;
}

/* What the scan has explained was there all along, so it is no change of its part. */
static uint64_t explain(struct memory_process *process, enum memory_part part, uint64_t wanted)
{
	uint64_t moved = move(&process->usage, PART_UNKNOWN, part, wanted);
	move(&process->start, PART_UNKNOWN, part, moved);
	return moved;
}

void process_apply_scan(const struct memory_model *model, struct memory_process *process)
{
	const struct scan *scan = scans_latest(&model->heap->scans, process->image);
	if (!scan || !(scan->flags & SCAN_WALKED) || scan->flags & SCAN_INHERITED ||
	    !process->has_past)
		return;
	process->is_walked = true;
	const uint64_t *parts = process->usage.parts;
	struct block_sum all = sum_of_all(scan->totals);
	uint64_t overhead = capped_sum(scan->spaces[SCAN_FREE_CHUNKS],
				       MIN(all.blocks, MEMORY_LIMIT) * CHUNK_HEADER);
	uint64_t old_live = model->heap->sample_interval ? excess(all.bytes, parts[PART_HEAP_LIVE])
							 : sum_of_all(scan->unrecorded).bytes;
	/* Blocks may have untouched pages, so the figures that count resident ones go first. */
	explain(process, PART_HEAP_OVERHEAD, excess(overhead, parts[PART_HEAP_OVERHEAD]));
	if (!(scan->flags & SCAN_PARTIAL))
		explain(process, PART_ANONYMOUS,
			excess(scan->spaces[SCAN_OWN_MAPPINGS],
			       parts[PART_ANONYMOUS] + parts[PART_SHARED]));
	old_live -= explain(process, PART_HEAP_LIVE, old_live);
	/* An old block that has filled up since the attach looked like overhead. */
	move(&process->usage, PART_HEAP_OVERHEAD, PART_HEAP_LIVE,
	     MIN(old_live, excess(parts[PART_HEAP_OVERHEAD], overhead)));
}
