/*
 * Turns a script on standard input into a trace on standard output. The end-to-end tests write such
 * scripts with support/written_trace.py. Each line is a word and then numbers or texts, in which
 * %XX stands for a byte:
 *
 * - `string TEXT`
 * - `module`, `location`, `frame`, `stack`, `image` or `thread`, and that row's members
 * - `header MEMBERS`
 * - `event KIND TIME FLAGS SOURCES THREAD STACK LABEL ...`; a block has its call for SOURCES
 * - `live` and the same fields, for a block of the next checkpoint
 * - `flush TIME`, `checkpoint TIME` or `end TIME`
 *
 * Rows must be distinct, so that their ids count up as the catalog's do.
 */
#include <string.h>

#include "format/writer.h"

struct script {
	struct catalog catalog;
	struct trace_header header;
	struct trace_writer *writer;
	VECTOR(struct event) live;
	char *rest; /* of the line */
};

static void script_deinit(struct script *script)
{
	trace_writer_destroy(script->writer);
	catalog_deinit(&script->catalog);
	vector_deinit(&script->live);
}

static uint64_t number(struct script *script)
{
	return strtoull(script->rest, &script->rest, 10);
}

static struct error *add_string(struct script *script)
{
	char *end = script->rest;
	for (const char *at = script->rest; *at && *at != '\n'; at++) {
		bool escaped = *at == '%';
		*end++ = escaped ? (char)strtoul((char[]){ at[1], at[2], 0 }, NULL, 16) : *at;
		at += escaped ? 2 : 0;
	}
	*end = 0;
	uint32_t id;
	return catalog_add_string(&script->catalog, script->rest, &id);
}

/* Fills a struct that starts with `wide` 64-bit members, and goes on with `narrow` 32-bit ones. */
static void fill(struct script *script, void *row, size_t wide, size_t narrow)
{
	char *at = row;
	for (size_t index = 0; index < wide; index++)
		at = mempcpy(at, &(uint64_t){ number(script) }, sizeof(uint64_t));
	for (size_t index = 0; index < narrow; index++)
		at = mempcpy(at, &(uint32_t){ number(script) }, sizeof(uint32_t));
}

static struct error *add_row(struct script *script, const char *word)
{
	static const struct {
		const char *word;
		enum catalog_table table;
		size_t wide;
		size_t narrow;
	} layouts[] = {
		{ "module", TABLE_MODULES, 0, 6 },   { "location", TABLE_LOCATIONS, 0, 4 },
		{ "frame", TABLE_FRAMES, 2, 7 },     { "stack", TABLE_STACKS, 0, 2 },
		{ "image", TABLE_IMAGES, 1, 6 },     { "thread", TABLE_THREADS, 0, 3 },
		{ "mapping", TABLE_MAPPINGS, 5, 2 },
	};
	for (size_t index = 0; index < ARRAY_LENGTH(layouts); index++) {
		if (strcmp(word, layouts[index].word) != 0)
			continue;
		union catalog_row largest_row = { .frame = { 0 } };
		uint32_t id;
		fill(script, &largest_row, layouts[index].wide, layouts[index].narrow);
		TRY(catalog_add(&script->catalog, layouts[index].table, &largest_row, &id));
		if (id + 1 != catalog_count(&script->catalog, layouts[index].table))
			return error_create("a %s is defined twice", word);
		return NULL;
	}
	return error_create("unknown word '%s'", word);
}

static void read_event(struct script *script, struct event *event, struct counter_reading *readings)
{
	event->kind = number(script);
	event->time = number(script);
	event->flags = number(script);
	if (event_is_memory(event))
		event->heap_call = number(script);
	else
		event->sources = number(script);
	event->thread = number(script);
	event->stack = number(script);
	event->label = number(script);
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		fill(script, &event->sample, 1, 1);
		break;
	case EVENT_COUNTERS:
		event->counters.phase = number(script);
		event->counters.call = number(script);
		event->counters.present = number(script);
		event->counters.readings = readings;
		for (int index = 0; index < COUNTERS_MAX; index++)
			fill(script, &readings[index], 3, 0);
		break;
	case EVENT_REGION:
		event->region_kind = number(script);
		fill(script, &event->region, 2, 2);
		break;
	case EVENT_SCAN:
		event->scan_record = number(script);
		event->scan_variant = number(script);
		fill(script, &event->scan, 3, 0);
		break;
	case EVENT_WAIT:
	case EVENT_WAITING:
		event->wait_state = number(script);
		event->wait_marks = number(script);
		fill(script, &event->wait, 3, 0);
		break;
	case EVENT_EXIT:
		event->exit.status = number(script);
		event->exit.known = number(script);
		break;
	default:
		fill(script, &event->block, 3, 0);
	}
}

static struct error *write_out(void *file, const void *bytes, size_t size)
{
	return fwrite(bytes, 1, size, file) == size ? NULL : error_create("cannot write");
}

static struct error *run_line(struct script *script, char *line)
{
	script->rest = line;
	const char *word = strsep(&script->rest, " ");
	if (!script->rest)
		return error_create("a line has only one word");
	if (strcmp(word, "string") == 0)
		return add_string(script);
	if (strcmp(word, "header") == 0) {
		fill(script, &script->header, 10, 10);
		script->header.cpu_period = number(script);
		script->header.shortest_exact_wait = number(script);
		script->header.labels = number(script);
		return trace_writer_create(&script->header, &script->catalog,
					   (struct trace_sink){ write_out, stdout },
					   &script->writer);
	}
	if (strcmp(word, "event") == 0 || strcmp(word, "live") == 0) {
		struct event event = { 0 };
		struct counter_reading readings[COUNTERS_MAX];
		read_event(script, &event, readings);
		return strcmp(word, "live") == 0 ? VECTOR_PUSH(&script->live, event)
						 : trace_writer_add(script->writer, &event, 1);
	}
	if (strcmp(word, "flush") == 0)
		return trace_writer_flush(script->writer, number(script));
	if (strcmp(word, "end") == 0)
		return trace_writer_finish(script->writer, number(script), "the script ended");
	if (strcmp(word, "checkpoint") != 0)
		return add_row(script, word);
	size_t count = script->live.count;
	script->live.count = 0;
	return trace_writer_checkpoint(script->writer, number(script), script->live.items, count);
}

static struct error *run_script(void)
{
	struct script script CLEANUP(script_deinit) = { 0 };
	TRY(catalog_init(&script.catalog));
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
		TRY(run_line(&script, line));
	return NULL;
}

int main(void)
{
	struct error *error AUTO_ERROR = run_script();
	if (error)
		fprintf(stderr, "write_trace: %s\n", error_message(error));
	return error != NULL;
}
