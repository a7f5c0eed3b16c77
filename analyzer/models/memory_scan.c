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

static bool is_walk(const struct scan *scan)
{
	return scan && scan->flags & SCAN_WALKED && !(scan->flags & SCAN_INHERITED);
}

/* `old_live` and `mapped` are the bytes of blocks and of own mappings that the usage lacks. */
static void divide(const struct scan *scan, uint64_t old_live, uint64_t mapped, struct usage *usage)
{
	const uint64_t *parts = usage->parts;
	struct block_sum all = sum_of_all(scan->totals);
	uint64_t overhead = capped_sum(scan->spaces[SCAN_FREE_CHUNKS],
				       MIN(all.blocks, MEMORY_LIMIT) * CHUNK_HEADER);
	/* Blocks may have untouched pages, so the figures that count resident ones go first. */
	move(usage, PART_UNKNOWN, PART_HEAP_OVERHEAD, excess(overhead, parts[PART_HEAP_OVERHEAD]));
	move(usage, PART_UNKNOWN, PART_ANONYMOUS, mapped);
	old_live -= move(usage, PART_UNKNOWN, PART_HEAP_LIVE, old_live);
	/* An old block that has filled up since the attach looked like overhead. */
	move(usage, PART_HEAP_OVERHEAD, PART_HEAP_LIVE,
	     MIN(old_live, excess(parts[PART_HEAP_OVERHEAD], overhead)));
}

static uint64_t live_beyond(const struct scan *scan, const struct usage *usage)
{
	return excess(sum_of_all(scan->totals).bytes, usage->parts[PART_HEAP_LIVE]);
}

/* Whether the first scan lies so early in the window that it tells of its start. */
static bool tells_of_start(const struct memory_process *process, const struct scan *first,
			   const struct scan *latest)
{
	enum { EARLY_PART = 10 };

	uint64_t start = process->start.time;
	return first != latest && is_walk(first) &&
	       excess(first->moment, start) <= excess(latest->moment, start) / EARLY_PART;
}

void process_apply_scan(const struct memory_model *model, struct memory_process *process)
{
	const struct scan *first = scans_first(&model->heap->scans, process->image);
	const struct scan *latest = scans_latest(&model->heap->scans, process->image);
	if (!is_walk(latest) || !process->has_past)
		return;
	process->is_walked = true;
	struct usage undivided = process->usage;
	uint64_t known = undivided.parts[PART_ANONYMOUS] + undivided.parts[PART_SHARED];
	uint64_t mapped =
		latest->flags & SCAN_PARTIAL ? 0 : excess(latest->spaces[SCAN_OWN_MAPPINGS], known);
	uint64_t old_live = model->heap->sample_interval ? live_beyond(latest, &undivided)
							 : sum_of_all(latest->unrecorded).bytes;
	divide(latest, old_live, mapped, &process->usage);
	/* What only the latest scan explains is taken to have been there all along. */
	uint64_t explained[PART_COUNT];
	for (int part = 0; part < PART_COUNT; part++)
		explained[part] = excess(process->usage.parts[part], undivided.parts[part]);
	move(&process->start, PART_UNKNOWN, PART_ANONYMOUS, explained[PART_ANONYMOUS]);
	if (tells_of_start(process, first, latest)) {
		divide(first, live_beyond(first, &process->start), 0, &process->start);
		return;
	}
	uint64_t filled = excess(undivided.parts[PART_HEAP_OVERHEAD],
				 process->usage.parts[PART_HEAP_OVERHEAD]);
	move(&process->start, PART_UNKNOWN, PART_HEAP_OVERHEAD, explained[PART_HEAP_OVERHEAD]);
	move(&process->start, PART_UNKNOWN, PART_HEAP_LIVE,
	     excess(explained[PART_HEAP_LIVE], filled));
}
