/* Adds up the processes' usage so that a page which they share counts once. */
#include "analyzer/models/memory_process.h"

static uint64_t start_time_of(const struct memory_model *model,
			      const struct memory_process *process)
{
	return catalog_image(model->playback->catalog, process->image)->start_time;
}

struct closing_span memory_closing_span(const struct memory_model *model)
{
	struct closing_span span = { .from = playback_start(model->playback) };
	VECTOR_FOR_EACH(process, &model->processes) {
		const struct live_owner *owner = *process && (*process)->usage.is_known
							 ? process_mappings(model, *process)
							 : NULL;
		if (!owner || owner->state == OWNER_REPLACED)
			continue;
		uint64_t end = owner->state == OWNER_RUNNING ? playback_end(model->playback)
							     : owner->end_time;
		/* A process that had ended when another began never held memory beside it. */
		uint64_t start = MIN(start_time_of(model, *process), end);
		span.from = MAX(span.from, MAX(excess(end, LAST_MOMENTS), start));
	}
	const struct memory_process *eldest = NULL;
	VECTOR_FOR_EACH(process, &model->processes) {
		if (process_counts_at_end(model, *process, span) &&
		    (!eldest || start_time_of(model, *process) < start_time_of(model, eldest)))
			eldest = *process;
	}
	span.goes_on = eldest && process_mappings(model, eldest)->state == OWNER_RUNNING;
	return span;
}

bool process_counts_at_end(const struct memory_model *model, const struct memory_process *process,
			   struct closing_span span)
{
	if (!process || !process->usage.is_known)
		return false;
	const struct live_owner *owner = process_mappings(model, process);
	return owner->state == OWNER_RUNNING ||
	       (!span.goes_on && owner->state == OWNER_EXITED && owner->end_time >= span.from);
}

bool process_counts_at_start(const struct memory_model *model, const struct memory_process *process)
{
	if (!process || !process->start.is_known)
		return false;
	const struct live_owner *owner = process_mappings(model, process);
	return owner->state == OWNER_RUNNING || owner->end_time >= playback_start(model->playback);
}

struct tally {
	uint64_t processes;
	uint64_t sum[PART_COUNT];
	/* In these two, as in a usage, PART_UNKNOWN stands for all private memory: */
	uint64_t proportional[PART_COUNT];
	uint64_t largest[PART_COUNT];
};

static void tally_add(struct tally *tally, const struct usage *usage)
{
	uint64_t private = 0;
	for (int part = 0; part < PART_COUNT; part++) {
		tally->sum[part] = capped_sum(tally->sum[part], usage->parts[part]);
		tally->proportional[part] =
			capped_sum(tally->proportional[part], usage->proportional[part]);
		tally->largest[part] = MAX(tally->largest[part], usage->parts[part]);
		private += part == PART_FILE || part == PART_SHARED ? 0 : usage->parts[part];
	}
	tally->largest[PART_UNKNOWN] = MAX(tally->largest[PART_UNKNOWN], private);
	tally->processes++;
}

/* Pss falls short by the shares of processes that are not counted, but none has more than all. */
static uint64_t counted_once(const struct tally *tally, enum memory_part part)
{
	uint64_t proportional = tally->processes > 1 ? tally->proportional[part] : 0;
	return MAX(proportional, tally->largest[part]);
}

/*
 * What a process inherited is unknown in it, and known in its parent. So the private memory of all
 * is counted once, each process's known parts are taken from that, and the rest stays unknown.
 */
static struct memory_total total_of(const struct tally *tally)
{
	static const enum memory_part own_parts[] = { PART_STACKS, PART_HEAP_LIVE, PART_ANONYMOUS,
						      PART_HEAP_OVERHEAD };

	struct memory_total total = { .processes = tally->processes };
	uint64_t private = counted_once(tally, PART_UNKNOWN);
	total.parts[PART_FILE] = counted_once(tally, PART_FILE);
	total.parts[PART_SHARED] = counted_once(tally, PART_SHARED);
	total.rss = private + total.parts[PART_FILE] + total.parts[PART_SHARED];
	for (size_t index = 0; index < ARRAY_LENGTH(own_parts); index++) {
		enum memory_part part = own_parts[index];
		uint64_t claimed =
			part == PART_STACKS ? counted_once(tally, part) : tally->sum[part];
		total.parts[part] = MIN(claimed, private);
		private -= total.parts[part];
	}
	total.parts[PART_UNKNOWN] = private;
	return total;
}

struct memory_summary memory_summarize(const struct memory_model *model)
{
	struct memory_summary summary = { .measured_at = playback_end(model->playback),
					  .change_from = playback_start(model->playback) };
	struct closing_span span = memory_closing_span(model);
	struct tally start = { 0 };
	struct tally end = { 0 };
	VECTOR_FOR_EACH(slot, &model->processes) {
		const struct memory_process *process = *slot;
		if (process_counts_at_start(model, process)) {
			tally_add(&start, &process->start);
			summary.change_from = MAX(summary.change_from, process->start.time);
		}
		if (!process_counts_at_end(model, process, span))
			continue;
		tally_add(&end, &process->usage);
		summary.is_divided |= process->usage.is_divided;
		summary.measured_at = MIN(summary.measured_at, process->usage.time);
		summary.running_threads += process->reading.grounds.threads;
	}
	summary.is_in_gap = coverage_lacks_window(model->playback);
	summary.has_change =
		end.processes && !playback_is_census(model->playback) && !summary.is_in_gap;
	summary.sample_interval = model->heap ? model->heap->sample_interval : 0;
	summary.start = total_of(&start);
	summary.end = total_of(&end);
	return summary;
}

/* Unknown memory that became known, as an old cache does when it turns over, has not moved. */
void memory_measure_movements(const struct memory_summary *summary, uint64_t *moved,
			      uint64_t *against)
{
	int64_t changes[PART_COUNT];
	for (int part = 0; part < PART_COUNT; part++)
		changes[part] = memory_change(summary, part);
	int64_t learned = MAX(MIN(changes[PART_HEAP_LIVE], -changes[PART_UNKNOWN]), 0);
	changes[PART_HEAP_LIVE] -= learned;
	changes[PART_UNKNOWN] += learned;
	int sign = summary->end.rss > summary->start.rss ? 1 : -1;
	for (int part = 0; part < PART_COUNT; part++) {
		moved[part] = MAX(sign * changes[part], 0);
		against[part] = MAX(-sign * changes[part], 0);
	}
}

uint64_t memory_sampling_margin(const struct memory_summary *summary, uint64_t live)
{
	double interval = (double)summary->sample_interval;
	return MIN(margin_of_error((double)live * interval, interval), MEMORY_LIMIT);
}
