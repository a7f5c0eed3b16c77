/* What the tables of events and of stacks hold, in CSV and in Parquet alike. */
#pragma once

#include "analyzer/emit/cell.h"
#include "analyzer/playback/playback.h"

struct id_text {
	char text[16 + 1];
};

/* Ids and hashes are text, since engines disagree on numbers of 64 bits. */
struct id_text format_id(uint64_t id);

/* In the order of the CSV, which has the columns of counters and waits only if they are recorded.
 */
enum event_column {
	OF_EVENT_TIME_NS,
	OF_EVENT_NAME,
	OF_EVENT_PID,
	OF_EVENT_TID,
	OF_EVENT_SPACE,
	OF_EVENT_ADDRESS,
	OF_EVENT_SIZE,
	OF_EVENT_WEIGHT,
	OF_EVENT_STACK_ID,
	OF_EVENT_LABEL,
	OF_EVENT_CPU,
	OF_EVENT_PERIOD,
	OF_EVENT_LOST,
	OF_EVENT_LATE,
	OF_EVENT_UNCERTAIN,
	OF_EVENT_PHASE,
	OF_EVENT_CALL,
	OF_EVENT_HEAP_CALL,
	OF_EVENT_REPLACES,
	OF_EVENT_ANONYMOUS_BYTES,
	OF_EVENT_WRITABLE_BYTES,
	OF_EVENT_STATE,
	OF_EVENT_FROM_NS,
	OF_EVENT_LENGTH_NS,
	OF_EVENT_OFF_CPU_NS,
	EVENT_COLUMNS,
};

extern const struct table_column event_columns[EVENT_COLUMNS];

void event_cells(const struct playback *playback, const struct event *event, bool checkpoint,
		 struct cell cells[EVENT_COLUMNS]);

/* Each counter has a value, the time for which it was enabled, and that for which it ran. */
enum { COUNTER_PARTS = 3 };

struct counter_columns {
	unsigned count;
	char names[COUNTERS_MAX * COUNTER_PARTS][128];
};

void counter_columns_init(struct counter_columns *columns, const struct counter_names *counters);
struct cell counter_cell(const struct event *event, unsigned column);

/* The stacks that rows refer to, and what for. A zeroed list is empty. */
typedef VECTOR(uint8_t) stack_uses;

/* Requests the event's stack from the symbols, if it has one. */
MUST_CHECK struct error *stack_uses_note(stack_uses *uses, struct symbols *symbols,
					 const struct event *event);

static inline bool stack_is_used(const stack_uses *uses, uint32_t stack)
{
	return stack < uses->count && uses->items[stack];
}

/* Once the symbols are resolved: a used stack as reports show it, without the allocator's frames.
 */
uint32_t stack_shown_call(const stack_uses *uses, const struct symbols *symbols, uint32_t stack);

enum { FRAME_COLUMNS = 8 };

extern const struct table_column frame_columns[FRAME_COLUMNS];

typedef struct error *frame_visitor(void *context, const struct cell cells[FRAME_COLUMNS]);

/* Gives a row for each frame, from the innermost. A cut, or the lack of any frame, is one too. */
MUST_CHECK struct error *stack_visit_frames(const stack_uses *uses, const struct symbols *symbols,
					    uint32_t stack, frame_visitor *visit, void *context);
