#include "analyzer/views/export/event_rows.h"

#include <inttypes.h>

#include "analyzer/models/amount.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/symbols/allocators.h"
#include "analyzer/views/text/event_output.h"

struct id_text format_id(uint64_t id)
{
	struct id_text formatted;
	snprintf(formatted.text, sizeof(formatted.text), "%016" PRIx64, id);
	return formatted;
}

const struct table_column event_columns[EVENT_COLUMNS] = {
	[OF_EVENT_TIME_NS] = { "time_ns", CELL_SERIAL },
	[OF_EVENT_NAME] = { "event", CELL_TEXT },
	[OF_EVENT_PID] = { "pid", CELL_NUMBER },
	[OF_EVENT_TID] = { "tid", CELL_NUMBER },
	[OF_EVENT_SPACE] = { "space", CELL_TEXT },
	[OF_EVENT_ADDRESS] = { "address", CELL_ADDRESS },
	[OF_EVENT_SIZE] = { "size", CELL_NUMBER },
	[OF_EVENT_WEIGHT] = { "weight", CELL_REAL },
	[OF_EVENT_STACK_ID] = { "stack_id", CELL_NUMBER },
	[OF_EVENT_LABEL] = { "label", CELL_TEXT },
	[OF_EVENT_CPU] = { "cpu", CELL_NUMBER },
	[OF_EVENT_PERIOD] = { "period", CELL_NUMBER },
	[OF_EVENT_LOST] = { "lost", CELL_NUMBER },
	[OF_EVENT_LATE] = { "late", CELL_FLAG },
	[OF_EVENT_UNCERTAIN] = { "uncertain", CELL_FLAG },
	[OF_EVENT_PHASE] = { "phase", CELL_TEXT },
	[OF_EVENT_CALL] = { "call", CELL_NUMBER },
	[OF_EVENT_HEAP_CALL] = { "heap_call", CELL_TEXT },
	[OF_EVENT_REPLACES] = { "replaces", CELL_ADDRESS },
	[OF_EVENT_ANONYMOUS_BYTES] = { "anonymous_bytes", CELL_NUMBER },
	[OF_EVENT_WRITABLE_BYTES] = { "writable_bytes", CELL_NUMBER },
	[OF_EVENT_STATE] = { "state", CELL_TEXT },
	[OF_EVENT_FROM_NS] = { "from_ns", CELL_SERIAL },
	[OF_EVENT_LENGTH_NS] = { "length_ns", CELL_NUMBER },
	[OF_EVENT_OFF_CPU_NS] = { "off_cpu_ns", CELL_NUMBER },
};

static uint32_t label_of(const struct catalog *catalog, const struct event *event)
{
	const struct thread *thread = catalog_thread(catalog, event->thread);
	if (event->kind == EVENT_FORK || event->kind == EVENT_EXEC)
		return catalog_image(catalog, thread->image)->command;
	return event_is_sample_or_wait(event) ? thread->name : event->label;
}

static void fill_memory(const struct playback *playback, const struct event *event,
			struct cell *cells)
{
	enum space space = event_space(event);
	uint64_t size = event->block.size;
	cells[OF_EVENT_SPACE] = cell_text(space_name(space));
	cells[OF_EVENT_ADDRESS] = cell_number(event->block.address);
	cells[OF_EVENT_SIZE] = cell_if(event_has(event, HAS_SIZE), size);
	if (event_allocates(event))
		cells[OF_EVENT_WEIGHT] = cell_real(
			amount_of(size, size, playback_sample_interval(playback, space)).blocks);
	cells[OF_EVENT_HEAP_CALL] = cell_text(heap_call_name(event->heap_call));
	cells[OF_EVENT_REPLACES] = cell_unless_zero(event->block.replaces);
}

void event_cells(const struct playback *playback, const struct event *event, bool checkpoint,
		 struct cell cells[EVENT_COLUMNS])
{
	const struct catalog *catalog = playback->catalog;
	const struct thread *thread = catalog_thread(catalog, event->thread);
	memset(cells, 0, EVENT_COLUMNS * sizeof(*cells));
	cells[OF_EVENT_TIME_NS] = cell_number(event->time);
	cells[OF_EVENT_NAME] = cell_text(checkpoint ? "checkpoint" : event_name(event));
	cells[OF_EVENT_PID] = cell_if(event->thread, catalog_image(catalog, thread->image)->pid);
	cells[OF_EVENT_TID] = cell_if(event->thread, thread->tid);
	cells[OF_EVENT_STACK_ID] = cell_if(event_has(event, HAS_STACK), event->stack);
	cells[OF_EVENT_LABEL] = cell_text(catalog_string(catalog, label_of(catalog, event)));
	cells[OF_EVENT_LATE] = cell_number(!!(event->flags & EVENT_LATE));
	cells[OF_EVENT_UNCERTAIN] = cell_number(!!(event->flags & EVENT_UNCERTAIN));
	if (event_is_memory(event)) {
		fill_memory(playback, event, cells);
	} else if (event->kind == EVENT_CPU_SAMPLE) {
		cells[OF_EVENT_CPU] = cell_number(event->sample.cpu);
		cells[OF_EVENT_PERIOD] = cell_number(event->sample.period);
	} else if (event->kind == EVENT_LOSS) {
		cells[OF_EVENT_LOST] = cell_number(event->span.count);
	} else if (event->kind == EVENT_COUNTERS) {
		cells[OF_EVENT_PHASE] = cell_text(counter_phase_names[event->counters.phase]);
		cells[OF_EVENT_CALL] = cell_number(event->counters.call);
	} else if (event->kind == EVENT_RSS) {
		cells[OF_EVENT_SIZE] = cell_number(event->rss.bytes);
		cells[OF_EVENT_ANONYMOUS_BYTES] = cell_unless_zero(event->rss.anonymous);
		cells[OF_EVENT_WRITABLE_BYTES] = cell_unless_zero(event->rss.writable);
	} else if (event->kind == EVENT_WAIT) {
		cells[OF_EVENT_STATE] = cell_text(wait_state_name(event->wait_state));
		cells[OF_EVENT_FROM_NS] = cell_number(event->wait.from);
		cells[OF_EVENT_LENGTH_NS] = cell_number(event->wait.length);
		cells[OF_EVENT_OFF_CPU_NS] = cell_number(wait_time(event));
	}
}

void counter_columns_init(struct counter_columns *columns, const struct counter_names *counters)
{
	static const char *const parts[COUNTER_PARTS] = { "value", "enabled_ns", "running_ns" };
	columns->count = counters->count * COUNTER_PARTS;
	for (unsigned column = 0; column < columns->count; column++)
		snprintf(columns->names[column], sizeof(columns->names[column]), "%.100s_%s",
			 counters->names[column / COUNTER_PARTS], parts[column % COUNTER_PARTS]);
}

struct cell counter_cell(const struct event *event, unsigned column)
{
	unsigned counter = column / COUNTER_PARTS;
	if (event->kind != EVENT_COUNTERS || !(event->counters.present >> counter & 1))
		return (struct cell){ 0 };
	const struct counter_reading *reading = &event->counters.readings[counter];
	uint64_t parts[COUNTER_PARTS] = { reading->value, reading->enabled, reading->running };
	return cell_number(parts[column % COUNTER_PARTS]);
}

/* A stack's use is its event's space plus one. Of several uses, the highest counts. */
enum { USED_BY_SAMPLE = SPACE_COUNT + 1 /* since it has no space */ };

struct error *stack_uses_note(stack_uses *uses, struct symbols *symbols, const struct event *event)
{
	if (!event_has(event, HAS_STACK))
		return NULL;
	TRY(VECTOR_EXTEND(uses, (size_t)event->stack + 1));
	uint8_t *use = &uses->items[event->stack];
	*use = MAX(*use, event_space(event) + 1);
	return symbols_request(symbols, event->stack);
}

uint32_t stack_shown_call(const stack_uses *uses, const struct symbols *symbols, uint32_t stack)
{
	uint8_t use = uses->items[stack];
	uint32_t call = symbols_call_of(symbols, stack);
	return use == USED_BY_SAMPLE ? call : allocator_caller(symbols, call, use - 1);
}

const struct table_column frame_columns[FRAME_COLUMNS] = {
	{ "stack_id", CELL_SERIAL }, { "depth", CELL_NUMBER },	  { "function", CELL_TEXT },
	{ "module", CELL_TEXT },     { "file", CELL_TEXT },	  { "line", CELL_NUMBER },
	{ "inlined", CELL_FLAG },    { "address", CELL_ADDRESS },
};

struct error *stack_visit_frames(const stack_uses *uses, const struct symbols *symbols,
				 uint32_t stack, frame_visitor *visit, void *context)
{
	uint32_t call = stack_shown_call(uses, symbols, stack);
	uint32_t depth = 0;
	CALL_FOR_EACH(node, symbols, call) {
		const struct place *place = symbols_place(symbols, node->place);
		struct cell cells[FRAME_COLUMNS] = {
			cell_number(stack),
			cell_number(depth++),
			cell_text(call_function(symbols, node)->name),
			cell_text(call_function(symbols, node)->module_path),
			cell_text(symbols_string(symbols, place->file)),
			cell_unless_zero(place->line),
			cell_number(place->inlined),
			cell_number(catalog_frame(symbols->catalog, place->frame)->address),
		};
		TRY(visit(context, cells));
	}
	bool cut = symbols_call(symbols, call)->cut;
	struct cell mark[FRAME_COLUMNS] = {
		cell_number(stack), cell_number(depth),
		cell_text(cut ? CUT_STACK_NAME : EMPTY_STACK_NAME),
		[6] = cell_number(false), /* inlined
					   */
	};
	return cut || !depth ? visit(context, mark) : NULL;
}
