/* The table of costs, summed by stack and step. Steps lie on the wall clock, so hosts share them.
 */
#include "analyzer/playback/event_names.h"
#include "analyzer/views/export/parquet/tables.h"

#define DEFAULT_STEP (60 * SECOND)

static const struct table_column columns[] = {
	{ "segment", CELL_SERIAL },  { "time", CELL_TIME },	{ "cost", CELL_TEXT },
	{ "space", CELL_TEXT },	     { "pid", CELL_NUMBER },	{ "program", CELL_TEXT },
	{ "thread", CELL_TEXT },     { "cache", CELL_TEXT },	{ "stack_id", CELL_NUMBER },
	{ "stack_hash", CELL_TEXT }, { "function", CELL_TEXT }, { "unit", CELL_TEXT },
	{ "value", CELL_NUMBER },    { "count", CELL_REAL },
};

enum summed { SUMMED_CPU, SUMMED_OFF_CPU, SUMMED_ALLOCATED, SUMMED_FREED };

struct sum {
	uint64_t segment;
	uint64_t step_start; /* on the wall clock */
	uint32_t image;
	uint32_t stack;
	uint32_t label; /* string: a thread's name, or a cache */
	uint16_t summed;
	uint16_t space;
	/* Not part of the sum's identity: */
	uint64_t value;
	double count;
};

void costs_begin(struct tables *tables)
{
	tables->step = tables->job->timeline.step ?: DEFAULT_STEP;
	INTERN_TABLE_INIT(&tables->sums, struct sum, value);
}

static struct error *add(struct tables *tables, struct sum added, uint64_t time)
{
	added.step_start = wall_clock(tables, time) / tables->step * tables->step;
	size_t known = tables->sums.count;
	uint32_t id;
	TRY(intern_table_add(&tables->sums, &added, &id));
	if (id < known) {
		struct sum *sum = intern_table_row(&tables->sums, id);
		sum->value += added.value;
		sum->count += added.count;
	}
	return NULL;
}

struct error *costs_add_memory(struct tables *tables, const struct event *event,
			       const struct origin *origin, struct amount amount, bool is_freed)
{
	struct sum sum = { current_segment(tables),
			   .image = origin->image,
			   .stack = origin->stack,
			   .label = origin->cache,
			   .summed = is_freed ? SUMMED_FREED : SUMMED_ALLOCATED,
			   .space = event_space(event),
			   .value = amount.bytes,
			   .count = amount.blocks };
	return add(tables, sum, event->time);
}

/* Gives each step and each segment its share of a wait, going back from the end. */
static struct error *spread_wait(struct tables *tables, struct sum sum, const struct event *event)
{
	const struct segment *segment = &tables->segments.items[tables->segments.count - 1];
	for (uint64_t end = wait_end(event); end > event->wait.from; end -= sum.value) {
		while (segment > tables->segments.items && segment->start >= end)
			segment--;
		uint64_t from = segment->start < end ? MAX(segment->start, event->wait.from)
						     : event->wait.from;
		sum.segment = segment->sequence;
		sum.value = MIN(end - from, wall_clock(tables, end - 1) % tables->step + 1);
		TRY(add(tables, sum, end - 1));
	}
	return NULL;
}

struct error *costs_add_time(struct tables *tables, const struct event *event)
{
	const struct thread *thread = catalog_thread(tables->playback->catalog, event->thread);
	bool is_wait = event->kind == EVENT_WAIT;
	struct sum sum = { current_segment(tables),
			   .image = thread->image,
			   .stack = event->stack,
			   .label = thread->name,
			   .summed = is_wait ? SUMMED_OFF_CPU : SUMMED_CPU,
			   .space = SPACE_COUNT,
			   .value = is_wait ? event->wait.weight : event->sample.period,
			   .count = is_wait ? NAN : 1 };
	if (is_wait && !event->wait.weight)
		return spread_wait(tables, sum, event);
	return add(tables, sum, is_wait ? wait_end(event) : event->time);
}

static struct cell unit_of(const struct tables *tables, const struct sum *sum)
{
	if (sum->summed == SUMMED_CPU && !cpu_period_is_time(tables->playback))
		return string_cell(tables, tables->playback->header->cpu_event);
	return cell_text(sum->space == SPACE_COUNT ? "nanoseconds" : "bytes");
}

static struct error *write_sum(struct tables *tables, const struct sum *sum)
{
	static const char *const names[] = { "cpu", "off-cpu", "allocated", "freed" };

	const struct symbols *symbols = &tables->playback->symbols;
	uint32_t call = stack_shown_call(&tables->uses, symbols, sum->stack);
	struct id_text hash = format_id(tables->hashes.items[sum->stack]);
	char *function AUTO_FREE = NULL;
	TRY(matched_name_copy(symbols, call, &function));
	bool is_memory = sum->space != SPACE_COUNT;
	struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_number(sum->segment),
		cell_number(sum->step_start / MICROSECOND),
		cell_text(names[sum->summed]),
		cell_text(space_name(sum->space)),
		pid_cell(tables, sum->image),
		program_cell(tables, sum->image),
		string_cell(tables, is_memory ? 0 : sum->label),
		string_cell(tables, is_memory ? sum->label : 0),
		cell_number(sum->stack),
		cell_text(hash.text),
		cell_text(function),
		unit_of(tables, sum),
		cell_number(sum->value),
		cell_real(sum->count),
	};
	return table_add_row(&tables->costs, cells);
}

struct error *costs_write(struct tables *tables)
{
	TRY(table_open(tables, &tables->costs, "costs", columns, ARRAY_LENGTH(columns)));
	for (uint32_t id = 0; id < tables->sums.count; id++)
		TRY(write_sum(tables, intern_table_row(&tables->sums, id)));
	return NULL;
}
