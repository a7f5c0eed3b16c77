/* Two tables for a database: a row for each event, and one for each frame of the events' stacks. */
#include <inttypes.h>

#include "analyzer/emit/csv.h"
#include "analyzer/models/amount.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/symbols/allocators.h"
#include "analyzer/views/export/export.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/event_output.h"

/* A stack's use is its event's space plus one. Of several uses, the highest counts. */
enum { USED_NOWHERE = 0, USED_BY_SAMPLE = SPACE_COUNT + 1 /* since it has no space */ };

struct table {
	const struct export_job *job;
	struct playback *playback;
	VECTOR(uint8_t) uses; /* by stack */

	struct csv csv;
};

static void table_deinit(struct table *table)
{
	vector_deinit(&table->uses);
}

static void put_number(struct csv *csv, bool known, uint64_t value)
{
	if (known)
		csv_unsigned(csv, value);
	else
		csv_text(csv, "");
}

/* In hexadecimal, since a kernel address is too large for SQL's signed integers. */
static void put_address(struct csv *csv, bool known, uint64_t address)
{
	char text[sizeof("0x") + 16] = "";
	if (known)
		snprintf(text, sizeof(text), "0x%" PRIx64, address);
	csv_text(csv, text);
}

static void write_event_heading(struct table *table)
{
	static const char *const parts[] = { "value", "enabled_ns", "running_ns" };
	fputs("time_ns,event,pid,tid,space,address,size,weight,stack_id,label,cpu,period,lost,late,"
	      "uncertain",
	      table->csv.file);
	table->csv.in_row = true;
	if (table->playback->counters.count)
		fputs(",phase,call", table->csv.file);
	for (unsigned counter = 0; counter < table->playback->counters.count; counter++) {
		for (size_t part = 0; part < ARRAY_LENGTH(parts); part++) {
			char name[128];
			snprintf(name, sizeof(name), "%.100s_%s",
				 table->playback->counters.names[counter], parts[part]);
			csv_text(&table->csv, name);
		}
	}
	fputs(",heap_call,replaces,anonymous_bytes,writable_bytes", table->csv.file);
	if (table->playback->header->sources & SOURCE_OFF_CPU)
		fputs(",state,from_ns,length_ns,off_cpu_ns", table->csv.file);
	csv_end_row(&table->csv);
}

static void put_counters(struct table *table, const struct event *event)
{
	bool snapshot = event->kind == EVENT_COUNTERS;
	csv_text(&table->csv, snapshot ? counter_phase_names[event->counters.phase] : "");
	put_number(&table->csv, snapshot, event->counters.call);
	for (unsigned counter = 0; counter < table->playback->counters.count; counter++) {
		bool read = snapshot && event->counters.present >> counter & 1;
		struct counter_reading reading =
			read ? event->counters.readings[counter] : (struct counter_reading){ 0 };
		put_number(&table->csv, read, reading.value);
		put_number(&table->csv, read, reading.enabled);
		put_number(&table->csv, read, reading.running);
	}
}

static void put_wait(struct csv *csv, const struct event *event)
{
	bool wait = event->kind == EVENT_WAIT;
	csv_text(csv, wait ? wait_state_name(event->wait_state) : "");
	put_number(csv, wait, event->wait.from);
	put_number(csv, wait, event->wait.length);
	put_number(csv, wait, wait_time(event));
}

static uint32_t label_of(const struct catalog *catalog, const struct event *event)
{
	const struct thread *thread = catalog_thread(catalog, event->thread);
	if (event->kind == EVENT_FORK || event->kind == EVENT_EXEC)
		return catalog_image(catalog, thread->image)->command;
	return event_is_sample_or_wait(event) ? thread->name : event->label;
}

static void write_event(struct table *table, const struct event *event, bool checkpoint)
{
	const struct catalog *catalog = table->playback->catalog;
	const struct thread *thread = catalog_thread(catalog, event->thread);
	bool memory = event_is_memory(event);
	bool sample = event->kind == EVENT_CPU_SAMPLE;
	bool rss = event->kind == EVENT_RSS;
	uint64_t interval = memory && spaces[event_space(event)].is_sampled
				    ? table->playback->header->sample_interval
				    : 0;
	uint64_t size = rss ? event->rss.bytes : event->block.size;
	struct csv *csv = &table->csv;
	csv_unsigned(csv, event->time);
	csv_text(csv, checkpoint ? "checkpoint" : event_name(event));
	put_number(csv, event->thread, catalog_image(catalog, thread->image)->pid);
	put_number(csv, event->thread, thread->tid);
	csv_text(csv, memory ? space_name(event_space(event)) : "");
	put_address(csv, memory, event->block.address);
	put_number(csv, event_has(event, HAS_SIZE) || rss, size);
	csv_double(csv, event_allocates(event) ? amount_of(size, size, interval).blocks : NAN);
	put_number(csv, event_has(event, HAS_STACK), event->stack);
	csv_text(csv, catalog_string(catalog, label_of(catalog, event)));
	put_number(csv, sample, event->sample.cpu);
	put_number(csv, sample, event->sample.period);
	put_number(csv, event->kind == EVENT_LOSS, event->span.count);
	csv_unsigned(csv, !!(event->flags & EVENT_LATE));
	csv_unsigned(csv, !!(event->flags & EVENT_UNCERTAIN));
	if (table->playback->counters.count)
		put_counters(table, event);
	csv_text(csv, memory ? heap_call_name(event->heap_call) : "");
	put_address(csv, memory && event->block.replaces, event->block.replaces);
	put_number(csv, rss && event->rss.anonymous, event->rss.anonymous);
	put_number(csv, rss && event->rss.writable, event->rss.writable);
	if (table->playback->header->sources & SOURCE_OFF_CPU)
		put_wait(csv, event);
	csv_end_row(csv);
}

static struct error *note_stack(struct table *table, const struct event *event)
{
	TRY(VECTOR_EXTEND(&table->uses, (size_t)event->stack + 1));
	uint8_t *use = &table->uses.items[event->stack];
	*use = MAX(*use, event_space(event) + 1);
	return symbols_request(&table->playback->symbols, event->stack);
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct table *table = context;
	enum space space = table->job->analysis->query.space;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (!event_name(event) || !export_has_event(table->job, event) ||
		    (space != SPACE_COUNT && event_space(event) != space))
			continue;
		if (table->job->table == CSV_EVENTS)
			write_event(table, event, batch->checkpoint);
		else if (event_has(event, HAS_STACK))
			TRY(note_stack(table, event));
	}
	table->playback->stopped = ferror(table->csv.file);
	return NULL;
}

static void write_stack(struct table *table, uint32_t stack, uint32_t call)
{
	const struct symbols *symbols = &table->playback->symbols;
	struct csv *csv = &table->csv;
	uint32_t depth = 0;
	CALL_FOR_EACH(node, symbols, call) {
		const struct place *place = symbols_place(symbols, node->place);
		csv_unsigned(csv, stack);
		csv_unsigned(csv, depth++);
		csv_text(csv, call_function(symbols, node)->name);
		csv_text(csv, call_function(symbols, node)->module_path);
		csv_text(csv, symbols_string(symbols, place->file));
		put_number(csv, place->line, place->line);
		csv_unsigned(csv, place->inlined);
		put_address(csv, true, catalog_frame(symbols->catalog, place->frame)->address);
		csv_end_row(csv);
	}
	bool cut = symbols_call(symbols, call)->cut;
	if (cut || !depth)
		fprintf(csv->file, "%" PRIu32 ",%" PRIu32 ",%s,,,,0,\n", stack, depth,
			cut ? CUT_STACK_NAME : EMPTY_STACK_NAME);
}

static struct error *write_stacks(struct table *table)
{
	struct symbols *symbols = &table->playback->symbols;
	TRY(symbols_resolve(symbols));
	fputs("stack_id,depth,function,module,file,line,inlined,address\n", table->csv.file);
	for (uint32_t stack = 0; stack < table->uses.count && !ferror(table->csv.file); stack++) {
		uint8_t use = table->uses.items[stack];
		if (use == USED_NOWHERE)
			continue;
		uint32_t call = symbols_call_of(symbols, stack);
		write_stack(table, stack,
			    use == USED_BY_SAMPLE ? call
						  : allocator_caller(symbols, call, use - 1));
	}
	return NULL;
}

struct error *export_csv(const struct export_job *job)
{
	struct playback *playback = job->analysis->playback;
	struct table table CLEANUP(table_deinit) = { .job = job, .playback = playback };
	if (job->analysis->query.space != SPACE_COUNT)
		TRY(playback_require(playback, space_source(job->analysis->space)));
	if (job->only_that_cost)
		TRY(playback_require(playback, cost_rows[job->cost].sources));
	TRY(playback_add_window_consumer(playback, consume, &table, kinds_with(IS_WAIT)));

	TRY(output_open(job->output));
	table.csv.file = job->output->file;
	playback->quiet = job->output->file == stdout;
	if (job->table == CSV_EVENTS)
		write_event_heading(&table);
	TRY(playback_run(playback));
	if (job->table == CSV_STACKS)
		TRY(write_stacks(&table));
	TRY(output_finish(job->output));
	return playback->stopped ? NULL : coverage_announce(playback);
}
