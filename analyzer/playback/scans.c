#include "analyzer/playback/scans.h"

#include <string.h>

static void scan_deinit(struct scan *scan)
{
	vector_deinit(&scan->runs);
	vector_deinit(&scan->rows);
	*scan = (struct scan){ 0 };
}

void scans_deinit(struct scans *scans)
{
	VECTOR_FOR_EACH(scan, &scans->list)
		scan_deinit(scan);
	scan_deinit(&scans->arriving);
	vector_deinit(&scans->list);
	vector_deinit(&scans->of_image);
}

static struct scan *linked(const struct scans *scans, uint32_t index_plus_one)
{
	return index_plus_one ? &scans->list.items[index_plus_one - 1] : NULL;
}

static struct scan_links links_of(const struct scans *scans, uint32_t image)
{
	return image < scans->of_image.count ? scans->of_image.items[image]
					     : (struct scan_links){ 0 };
}

const struct scan *scans_first(const struct scans *scans, uint32_t image)
{
	return linked(scans, links_of(scans, image).first);
}

const struct scan *scans_latest(const struct scans *scans, uint32_t image)
{
	return linked(scans, links_of(scans, image).latest);
}

const struct scan *scans_refusal(const struct scans *scans, uint32_t image)
{
	return linked(scans, links_of(scans, image).refusal);
}

void scans_drop_runs(struct scans *scans, uint32_t image)
{
	struct scan *latest = linked(scans, links_of(scans, image).latest);
	if (latest)
		vector_deinit(&latest->runs);
}

static struct error *keep_arrived(struct scans *scans)
{
	struct scan scan = scans->arriving;
	TRY(VECTOR_EXTEND(&scans->of_image, (size_t)scan.image + 1));
	TRY(VECTOR_PUSH(&scans->list, scan));
	scans->arriving = (struct scan){ 0 };
	struct scan_links *links = &scans->of_image.items[scan.image];
	if (scan.is_refusal) {
		links->refusal = scans->list.count;
		return NULL;
	}
	scans_drop_runs(scans, scan.image);
	if (links->latest != links->first)
		vector_deinit(&linked(scans, links->latest)->rows);
	*links = (struct scan_links){ .first = links->first ?: scans->list.count,
				      .latest = scans->list.count };
	return NULL;
}

static struct error *begin(struct scans *scans, uint32_t image, const struct event *event)
{
	const struct playback *playback = scans->playback;
	bool is_refusal = event->scan_record == SCAN_REFUSAL;
	uint64_t moment = is_refusal ? event->time : scan_moment(event);
	scan_deinit(&scans->arriving);
	scans->saw_any = true;
	if (!image || !playback_selects(playback, image) || moment < playback->selection.from)
		return NULL;
	scans->arrived = 0;
	scans->arriving = (struct scan){ image, is_refusal, event->scan_variant == SCAN_AT_EXIT,
					 event->label, .moment = moment };
	if (is_refusal)
		return keep_arrived(scans);
	scans->arriving.pause = event->scan.begin.pause;
	scans->arriving.flags = event->scan.begin.flags;
	/* If the process ran on before the records came, a block of that very time may be new. */
	scans->arriving.born_before = moment + (event->time == moment && moment < UINT64_MAX);
	return NULL;
}

/* A run that is out of order is passed over, so that the rest can be searched. */
static struct error *add_run(struct scan *scan, const struct event *event)
{
	uint64_t start = event->scan.run.address;
	enum block_class block_class = class_of_variant(event->scan_variant);
	if (block_class == CLASS_UNSCANNED ||
	    (scan->runs.count && start < scan->runs.items[scan->runs.count - 1].end))
		return NULL;
	struct scan_run run = { start, start + MIN(event->scan.run.size, UINT64_MAX - start),
				block_class == CLASS_INDIRECT ? event->stack : 0, block_class };
	return VECTOR_PUSH(&scan->runs, run);
}

static struct error *add_record(struct scans *scans, const struct event *event)
{
	struct scan *scan = &scans->arriving;
	unsigned variant = event->scan_variant;
	struct block_sum sum = { MIN(event->scan.sum.bytes, SCAN_SUM_LIMIT),
				 MIN(event->scan.sum.blocks, SCAN_SUM_LIMIT) };
	uint64_t detail = MIN(event->scan.sum.detail, SCAN_SUM_LIMIT);
	switch (event->scan_record) {
	case SCAN_RUN:
		return scans->keeps_details ? add_run(scan, event) : NULL;
	case SCAN_TOTAL:
		block_sum_add(&scan->totals[class_of_variant(variant)], sum);
		return NULL;
	case SCAN_UNRECORDED:
		block_sum_add(&scan->unrecorded[class_of_variant(variant)], sum);
		return NULL;
	case SCAN_SPACE:
		if (variant < SCAN_SPACE_COUNT)
			scan->spaces[variant] = variant == SCAN_FREE_CHUNKS ? detail : sum.bytes;
		return NULL;
	default:
		if (!scans->keeps_details || event->scan_record >= SCAN_RECORD_COUNT)
			return NULL;
		return VECTOR_PUSH(&scan->rows,
				   (struct scan_row){ event->scan_record, variant, event->stack,
						      event->label, sum, detail });
	}
}

struct error *scans_follow(struct scans *scans, const struct event *event)
{
	uint32_t image = playback_image(scans->playback, event);
	if (event->scan_record == SCAN_BEGIN || event->scan_record == SCAN_REFUSAL)
		return begin(scans, image, event);
	if (image && image == scans->arriving.image) {
		if (event->scan_record != SCAN_END) {
			scans->arrived++;
			return add_record(scans, event);
		}
		if (event->scan.sum.blocks == scans->arrived)
			return keep_arrived(scans);
	}
	scan_deinit(&scans->arriving);
	return NULL;
}

struct error *scans_consume(void *context, const struct event_batch *batch)
{
	for (size_t index = 0; index < batch->count; index++) {
		if (batch->events[index].kind == EVENT_SCAN)
			TRY(scans_follow(context, &batch->events[index]));
	}
	return NULL;
}

const struct scan_run *scan_find_run(const struct scan *scan, uint64_t address, uint64_t born)
{
	for (size_t low = 0, high = born < scan->born_before ? scan->runs.count : 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct scan_run *run = &scan->runs.items[middle];
		if (address < run->start)
			high = middle;
		else if (address >= run->end)
			low = middle + 1;
		else
			return run;
	}
	return NULL;
}

bool playback_is_census(const struct playback *playback)
{
	return strcmp(catalog_string(playback->catalog, playback->header->heap_method), "census") ==
	       0;
}

struct error *scans_error_of_none(const struct scans *scans)
{
	const struct playback *playback = scans->playback;
	const struct scan *last = linked(scans, scans->list.count);
	if (last && last->is_refusal)
		return error_create("%s has no scan of the heap, since --scan or --census was "
				    "refused: %s",
				    playback->name, catalog_string(playback->catalog, last->label));
	return error_create("%s has no scan of the heap%s: record with --scan, or take a --census "
			    "of a running process",
			    playback->name,
			    scans->saw_any || playback->selection.to < playback->status->end_time
				    ? " for these processes and times"
				    : "");
}

const char *block_class_name(enum block_class block_class)
{
	static const char *const names[CLASS_COUNT] = {
		[CLASS_UNSCANNED] = "unscanned", [CLASS_LOST] = "lost",
		[CLASS_INDIRECT] = "indirect",	 [CLASS_POSSIBLE] = "possible",
		[CLASS_REACHABLE] = "reachable",
	};
	return names[block_class];
}
