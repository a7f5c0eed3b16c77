/* The event decoder's part for the kinds that are not of memory. */
#include "format/event_columns.h"

static void get_counters(struct event_decoder *decoder, struct event *event)
{
	struct event_block *block = decoder->block;
	block->readings = block->readings ?: malloc(BLOCK_EVENTS * sizeof(*block->readings));
	if (!block->readings) {
		block->error = block->error ?: error_no_memory();
		return;
	}
	struct counter_reading *readings = block->readings[event - block->events];
	event->counters.readings = readings;
	event->counters.phase = get_at_most(decoder, COLUMN_DETAILS, COUNTER_PHASE_COUNT - 1);
	event->counters.call = get_at_most(decoder, COLUMN_DETAILS, UINT32_MAX);
	event->counters.present = get_at_most(decoder, COLUMN_DETAILS, UINT16_MAX);
	event->label = get_id(decoder, COLUMN_LABEL);
	for (int index = 0; index < COUNTERS_MAX; index++) {
		readings[index] = (struct counter_reading){ 0 };
		if (!(event->counters.present >> index & 1))
			continue;
		struct counter_reading *previous = &decoder->model.readings[index];
		get_difference(decoder, COLUMN_READINGS, &previous->value);
		previous->running -= previous->enabled;
		previous->running += get_difference(decoder, COLUMN_READINGS, &previous->enabled);
		get_difference(decoder, COLUMN_READINGS, &previous->running);
		readings[index] = *previous;
	}
}

static void get_rss(struct event_decoder *decoder, struct event *event)
{
	event->rss.bytes = get(decoder, COLUMN_DETAILS);
	if (!cursor_left(&decoder->columns[COLUMN_RSS_PARTS]))
		return;
	uint64_t code = get_at_most(decoder, COLUMN_RSS_PARTS, event->rss.bytes);
	event->rss.anonymous = code ? event->rss.bytes - code + 1 : 0;
	event->rss.writable = get(decoder, COLUMN_RSS_PARTS);
}

static void get_region(struct event_decoder *decoder, struct event *event)
{
	uint64_t kind = get(decoder, COLUMN_REGIONS);
	event->region_kind = MIN(kind, REGION_OTHER);
	event->region.address = get(decoder, COLUMN_REGIONS);
	event->region.size = get(decoder, COLUMN_REGIONS);
	uint32_t resident = get_at_most(decoder, COLUMN_REGIONS, UINT32_MAX);
	event->region.resident_kib = resident;
	event->region.proportional_kib = resident - get_at_most(decoder, COLUMN_REGIONS, resident);
}

static void get_scan(struct event_decoder *decoder, struct event *event)
{
	event->scan_record = get_at_most(decoder, COLUMN_SCANS, UINT8_MAX);
	event->scan_variant = get_at_most(decoder, COLUMN_SCANS, UINT8_MAX);
	for (size_t index = 0; index < ARRAY_LENGTH(event->scan.numbers); index++)
		event->scan.numbers[index] = get(decoder, COLUMN_SCANS);
	event->stack = get_id(decoder, COLUMN_SCANS);
	event->label = get_id(decoder, COLUMN_SCANS);
	if (event->scan_record == SCAN_RUN) {
		event->scan.run.address += decoder->model.run_end;
		decoder->model.run_end = event->scan.run.address + event->scan.run.size;
	}
}

static void get_wait(struct event_decoder *decoder, struct event *event)
{
	uint64_t state = get(decoder, COLUMN_WAITS);
	event->wait_state = state < WAIT_STATE_COUNT ? state : WAIT_SLEEPING;
	event->wait_marks = get(decoder, COLUMN_WAITS) & WAIT_ALL_MARKS;
	event->stack = get_id(decoder, COLUMN_WAITS);
	event->wait.weight = get(decoder, COLUMN_WAITS);
	uint64_t now = decoder->model.time;
	uint64_t end = now - get_at_most(decoder, COLUMN_WAIT_TIMES, now);
	uint64_t length = get_at_most(decoder, COLUMN_WAIT_TIMES, end);
	event->wait.from = (end - length) * decoder->resolution;
	event->wait.length = length * decoder->resolution;
}

void get_other_event(struct event_decoder *decoder, struct event *event)
{
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		event->sample.period = get(decoder, COLUMN_PERIOD);
		event->sample.cpu = get_at_most(decoder, COLUMN_CPU, UINT32_MAX);
		event->stack = get_stack(decoder);
		break;
	case EVENT_COUNTERS:
		get_counters(decoder, event);
		break;
	case EVENT_RSS:
		get_rss(decoder, event);
		break;
	case EVENT_REGION:
		get_region(decoder, event);
		break;
	case EVENT_SCAN:
		get_scan(decoder, event);
		break;
	case EVENT_WAIT:
	case EVENT_WAITING:
		get_wait(decoder, event);
		break;
	case EVENT_EXIT: {
		uint64_t code = get_at_most(decoder, COLUMN_DETAILS, UINT32_MAX + 1ULL);
		event->exit.known = code;
		event->exit.status = code ? code - 1 : 0;
		break;
	}
	case EVENT_LOSS:
	case EVENT_GAP:
	case EVENT_NOTE:
		event->sources = get_at_most(decoder, COLUMN_DETAILS, UINT16_MAX);
		event->span.from = get_at_most(decoder, COLUMN_DETAILS, decoder->model.time) *
				   decoder->resolution;
		event->span.count = get(decoder, COLUMN_DETAILS);
		event->label = get_id(decoder, COLUMN_LABEL);
		break;
	default:
		break;
	}
}
