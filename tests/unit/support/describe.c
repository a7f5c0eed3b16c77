#include "tests/unit/support/describe.h"

static const char digits[] = "0123456789abcdef";

static void put_word(struct buffer *text, const char *word)
{
	buffer_put(text, word, strlen(word));
}

/* In hexadecimal, and without printf, which would take most of the tests' time. */
static void put_number(struct buffer *text, uint64_t number)
{
	buffer_put_byte(text, ' ');
	for (int shift = (63 - __builtin_clzll(number | 1)) & ~3; shift >= 0; shift -= 4)
		buffer_put_byte(text, digits[number >> shift & 15]);
}

static void put_string(const struct catalog *catalog, uint32_t id, struct buffer *text)
{
	put_word(text, " '");
	for (const uint8_t *at = (const uint8_t *)catalog_string(catalog, id); *at; at++) {
		buffer_put_byte(text, digits[*at >> 4]);
		buffer_put_byte(text, digits[*at & 15]);
	}
}

/* Columns that came after the first release show only where they are used. */
static void put_addition(struct buffer *text, const char *word, uint64_t first, uint64_t second)
{
	if (!first && !second)
		return;
	put_word(text, word);
	put_number(text, first);
	put_number(text, second);
}

static void put_module(const struct catalog *catalog, uint32_t id, struct buffer *text)
{
	const struct module *module = catalog_module(catalog, id);
	put_number(text, module->kind);
	put_string(catalog, module->path, text);
	put_string(catalog, module->build_id, text);
	put_string(catalog, module->debug_source, text);
	if (module->suppressions || module->suppressions_flaw) {
		put_string(catalog, module->suppressions, text);
		put_number(text, module->suppressions_flaw);
	}
}

static void put_frame(const struct catalog *catalog, const struct frame *frame, struct buffer *text)
{
	put_word(text, frame->guessed ? " guessed" : " frame");
	put_module(catalog, frame->module, text);
	put_number(text, frame->address);
	put_number(text, frame->offset);
	put_string(catalog, frame->name, text);
	for (uint32_t id = frame->location; id;) {
		const struct location *location = catalog_location(catalog, id);
		put_word(text, " at");
		put_string(catalog, location->function, text);
		put_string(catalog, location->file, text);
		put_number(text, location->line);
		id = location->inlined_into;
	}
	put_addition(text, " sighting", frame->sighting, 0);
}

static void put_stack(const struct catalog *catalog, uint32_t id, struct buffer *text)
{
	for (; id > STACK_CUT; id = catalog_stack(catalog, id)->parent)
		put_frame(catalog, catalog_frame(catalog, catalog_stack(catalog, id)->frame), text);
	put_word(text, id == STACK_CUT ? " cut" : " whole");
}

static void put_image(const struct catalog *catalog, uint32_t id, struct buffer *text)
{
	const struct image *image = catalog_image(catalog, id);
	put_number(text, image->pid);
	put_number(text, image->start_time);
	put_number(text, image->origin);
	put_number(text, image->parent_pid);
	put_string(catalog, image->command, text);
	put_string(catalog, image->executable, text);
}

static void put_counters(const struct event *event, struct buffer *text)
{
	put_number(text, event->counters.phase);
	put_number(text, event->counters.call);
	put_number(text, event->counters.present);
	for (int index = 0; index < COUNTERS_MAX; index++) {
		if (!(event->counters.present >> index & 1))
			continue;
		put_number(text, event->counters.readings[index].value);
		put_number(text, event->counters.readings[index].enabled);
		put_number(text, event->counters.readings[index].running);
	}
}

static void put_fields(const struct event *event, struct buffer *text)
{
	if (event_is_memory(event)) {
		put_number(text, event->block.address);
		put_number(text, event->block.size);
		put_addition(text, " by", event->heap_call, event->block.replaces);
	} else if (event->kind == EVENT_CPU_SAMPLE) {
		put_number(text, event->sample.period);
		put_number(text, event->sample.cpu);
	} else if (event->kind == EVENT_COUNTERS) {
		put_counters(event, text);
	} else if (event->kind == EVENT_RSS) {
		put_number(text, event->rss.bytes);
		put_addition(text, " parts", event->rss.anonymous, event->rss.writable);
	} else if (event->kind == EVENT_REGION) {
		put_number(text, event->region_kind);
		put_number(text, event->region.address);
		put_number(text, event->region.size);
		put_number(text, event->region.resident_kib);
		put_number(text, event->region.proportional_kib);
	} else if (event->kind == EVENT_SCAN) {
		put_number(text, event->scan_record);
		put_number(text, event->scan_variant);
		for (size_t index = 0; index < ARRAY_LENGTH(event->scan.numbers); index++)
			put_number(text, event->scan.numbers[index]);
	} else if (event_has(event, IS_WAIT)) {
		put_number(text, event->wait_state);
		put_number(text, event->wait_marks);
		put_number(text, event->wait.from);
		put_number(text, event->wait.length);
		put_number(text, event->wait.weight);
	} else if (event->kind == EVENT_EXIT) {
		put_number(text, event->exit.known);
		put_number(text, event->exit.status);
	} else if (event->kind >= EVENT_LOSS) {
		put_number(text, event->sources);
		put_number(text, event->span.from);
		put_number(text, event->span.count);
	}
}

void describe_event(const struct catalog *catalog, const struct event *event, struct buffer *text)
{
	const struct thread *thread = catalog_thread(catalog, event->thread);
	put_word(text, "event");
	put_number(text, event->time);
	put_number(text, event->kind);
	put_number(text, event->flags);
	put_fields(event, text);
	put_string(catalog, event->label, text);
	put_word(text, " thread");
	put_image(catalog, thread->image, text);
	put_number(text, thread->tid);
	put_string(catalog, thread->name, text);
	put_stack(catalog, event->stack, text);
	put_word(text, "\n");
}

void describe_mapping(const struct catalog *catalog, uint32_t id, struct buffer *text)
{
	const struct mapping *mapping = catalog_mapping(catalog, id);
	put_word(text, "mapping");
	put_image(catalog, mapping->image, text);
	put_module(catalog, mapping->module, text);
	put_number(text, mapping->time);
	put_number(text, mapping->start);
	put_number(text, mapping->size);
	put_number(text, mapping->file_offset);
	put_number(text, mapping->module_address);
	put_word(text, "\n");
}

void describe_late_fields(const struct catalog *catalog, struct buffer *text)
{
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MODULES); id++) {
		if (!catalog_module(catalog, id)->runtime)
			continue;
		put_word(text, "runtime");
		put_module(catalog, id, text);
		put_number(text, catalog_module(catalog, id)->runtime);
		put_word(text, "\n");
	}
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_IMAGES); id++) {
		if (!catalog_image(catalog, id)->title)
			continue;
		put_word(text, "title");
		put_image(catalog, id, text);
		put_string(catalog, catalog_image(catalog, id)->title, text);
		put_word(text, "\n");
	}
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAMES); id++) {
		const struct frame *frame = catalog_frame(catalog, id);
		if (!frame->later_name)
			continue;
		put_word(text, "named");
		put_frame(catalog, frame, text);
		put_string(catalog, frame->later_name, text);
		put_number(text, frame->is_unconfirmed);
		put_word(text, "\n");
	}
}

void describe_header(const struct catalog *catalog, const struct trace_header *header,
		     struct buffer *text)
{
	const uint64_t numbers[] = {
		header->recording_id,	 header->wall_clock_start, header->monotonic_start,
		header->time_resolution, header->sources,	   header->sample_interval,
		header->cpu_frequency,	 header->page_size,	   header->cpu_count,
		header->redacted,
	};
	const uint32_t strings[] = {
		header->recorder,	   header->host,     header->kernel,
		header->architecture,	   header->command,  header->heap_method,
		header->cpu_event,	   header->counters, header->unavailable_counters,
		header->counted_functions,
	};
	put_word(text, "header");
	for (size_t index = 0; index < ARRAY_LENGTH(numbers); index++)
		put_number(text, numbers[index]);
	for (size_t index = 0; index < ARRAY_LENGTH(strings); index++)
		put_string(catalog, strings[index], text);
	put_addition(text, " sampling", header->cpu_period, header->shortest_exact_wait);
	put_addition(text, " python", header->has_python_objects, 0);
	if (header->labels) {
		put_word(text, " labels");
		put_string(catalog, header->labels, text);
	}
	put_word(text, "\n");
}

struct error *describe_trace(struct trace_reader *reader, struct buffer *text)
{
	for (struct event_batch batch = { 0 }; !batch.end;) {
		TRY(trace_reader_next(reader, &batch));
		if (batch.restart)
			put_word(text, "restart\n");
		for (size_t index = 0; index < batch.count; index++) {
			if (batch.checkpoint)
				put_word(text, "live ");
			describe_event(trace_reader_catalog(reader), &batch.events[index], text);
		}
	}
	return buffer_check(text);
}
