/* Every command on seeded traces of extreme values, which is a hard test under the sanitizers. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "analyzer/cli/command_line.h"
#include "common/starts_with.h"
#include "common/units.h"
#include "format/open_waits.h"
#include "tests/unit/support/json_syntax.h"
#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

enum { SEEDS = 6, EVENTS = 1500, SCANNED_BLOCKS = 200, MAX_WORDS = 12 };

/* Each command, with something that its text must say and a key that its JSON must have. */
static const struct example {
	const char *line;
	const char *phrase;
	const char *key;
} examples[] = {
	{ "info", "\nProcesses", "processes" },
	{ "verify", " is whole: ", "chunks" },
	{ "leaks", " lost", "findings" },
	{ "leaks --objects", " class ", "objects" },
	{ "holders", " holder\n", "roots" },
	{ "top --of lost", " is lost", "functions" },
	{ "timeline --of lost", "Each column is", "points" },
	{ "top --of growing", "grow", "functions" },
	{ "leaks --space mmap", " mappings is still live", "sites" },
	{ "leaks --space slab --objects", "still live", "caches" },
	{ "leaks --space page --from 1us", " gaps, uncertain)", "sites" },
	{ "memory", "RSS", "parts" },
	{ "top --of cpu", " samples", "functions" },
	{ "top --of off-cpu", " in the run queue", "threads" },
	{ "folded --of off-cpu --from 1us --ignore a", ";", "stacks" },
	{ "top --of peak", "peak", "functions" },
	{ "top --of temporary", " were freed before ", "functions" },
	{ "folded --of cpu", ";", "stacks" },
	{ "folded --of allocated --space slab", ";", "stacks" },
	{ "counters", " functions (", "functions" },
	{ "replay --stacks", " cpu_sample ", "stack" },
	{ "timeline", "Each column is", "points" },
	{ "timeline --of temporary --to 1s", "Each column is", "points" },
	{ "diff FILE --of leaked", ": no change in the total", "findings" },
	{ "diff FILE --of cpu", ": no change in the total", "functions" },
	{ "diff FILE --of allocations", ": no change in the total", "functions" },
};

/* A seeded trace, and what went into it. */
struct subject {
	int descriptor;
	char path[32];
	size_t events_of_kind[EVENT_KIND_COUNT];
	size_t open_waits; /* at the end */
	uint64_t address; /* of its first block on the heap */
};

static int file_with(const struct buffer *bytes, char *path, size_t size)
{
	int descriptor = memfd_create("test", 0);
	ck_assert_int_ge(descriptor, 0);
	ck_assert_int_eq(write(descriptor, bytes->bytes, bytes->size), bytes->size);
	snprintf(path, size, "/proc/self/fd/%d", descriptor);
	return descriptor;
}

static char *read_safe_text(int descriptor, const char *line)
{
	struct stat file;
	ck_assert_int_eq(fstat(descriptor, &file), 0);
	char *text = calloc(file.st_size + 1, 1);
	ck_assert_int_eq(pread(descriptor, text, file.st_size, 0), file.st_size);
	for (off_t at = 0; at < file.st_size; at++) {
		if ((uint8_t)text[at] < ' ' && text[at] != '\n')
			ck_abort_msg("reel %s wrote the control code %d", line, text[at]);
	}
	return text;
}

/* The command must succeed, and write no control code. The caller frees its report. */
static char *run(const char *line, char *trace, bool json)
{
	char path[32];
	char warnings_path[32];
	struct buffer nothing = { .bytes = (uint8_t *)path };
	int output AUTO_CLOSE = file_with(&nothing, path, sizeof(path));
	int warnings AUTO_CLOSE = file_with(&nothing, warnings_path, sizeof(warnings_path));
	char *words AUTO_FREE = strdup(line);
	char *arguments[MAX_WORDS + 6] = { "reel" };
	int count = 1;
	for (char *rest = words; rest && count < MAX_WORDS; count++) {
		char *word = strsep(&rest, " ");
		arguments[count] = strcmp(word, "FILE") == 0 ? trace : word;
	}
	arguments[count++] = trace;
	arguments[count++] = "-o";
	arguments[count++] = path;
	if (json)
		arguments[count++] = "--json";

	/* A sanitizer's messages go to the descriptor, and so still show. */
	FILE *messages = stderr;
	stderr = fopen(warnings_path, "a");
	int status = command_line_run(count, arguments);
	fclose(stderr);
	stderr = messages;

	char *said AUTO_FREE = read_safe_text(warnings, line);
	ck_assert_msg(status == STATUS_OK, "reel %s: %.300s", line, said);
	return read_safe_text(output, line);
}

/* Replay writes one value for each event, and the other commands one in all. */
static size_t count_json_values(const char *line, const char *text)
{
	size_t count = 0;
	for (const char *next; *text; text = next, count++) {
		next = skip_json_value(text);
		if (!next)
			ck_abort_msg("reel %s wrote malformed JSON: %.300s", line, text);
	}
	return count;
}

static void assert_holds(const char *line, const char *report, const char *part)
{
	ck_assert_msg(strstr(report, part), "reel %s lacks '%s': %.300s", line, part, report);
}

/* Most numbers are small, so that runs meet blocks and holders have parents. */
static struct event random_scan_record(struct random_events *random, uint32_t thread)
{
	struct event event = { .kind = EVENT_SCAN, .thread = thread, .time = random->time };
	event.scan_record = SCAN_RUN + random_below(random, SCAN_RECORD_COUNT - SCAN_RUN + 1);
	event.scan_variant = random_below(random, random_below(random, ROOT_KIND_COUNT + 1) + 1);
	for (size_t index = 0; index < ARRAY_LENGTH(event.scan.numbers); index++)
		event.scan.numbers[index] = random_below(random, 40) - !random_below(random, 4);
	event.stack = random_below(random, catalog_count(&random->catalog, TABLE_STACKS));
	event.label = random_below(random, 4);
	return event;
}

/* Random events hardly ever make a whole scan, so a new process gets blocks and two of them. */
static void add_scanned_process(struct random_events *random, struct trace_writer *writer,
				struct subject *subject)
{
	enum { RECORDS = 2000 };

	struct thread thread = { .tid = 1 };
	struct image image = { random->time, .pid = 4242, .origin = IMAGE_ATTACHED };
	struct event event = { .kind = EVENT_ALLOC, .time = random->time };
	ASSERT_OK(catalog_add(&random->catalog, TABLE_IMAGES, &image, &thread.image));
	ASSERT_OK(catalog_add(&random->catalog, TABLE_THREADS, &thread, &event.thread));
	for (; event.block.address < SCANNED_BLOCKS; event.block.address++) {
		event.stack = random_below(random, catalog_count(&random->catalog, TABLE_STACKS));
		event.block.size = random_below(random, 100);
		ASSERT_OK(trace_writer_add(writer, &event, 1));
	}
	subject->events_of_kind[EVENT_ALLOC] += SCANNED_BLOCKS;
	for (int scan = 0; scan < 2; scan++) {
		struct event end = { random->time, EVENT_SCAN, .thread = event.thread };
		end.scan.begin.moment = random->time;
		end.scan.begin.flags = random_below(random, SCAN_AFTER_LOSS);
		ASSERT_OK(trace_writer_add(writer, &end, 1));
		for (int index = 0; index < RECORDS; index++) {
			struct event record = random_scan_record(random, event.thread);
			ASSERT_OK(trace_writer_add(writer, &record, 1));
		}
		end.scan_record = SCAN_END;
		end.scan.sum.blocks = RECORDS;
		ASSERT_OK(trace_writer_add(writer, &end, 1));
	}
}

static void subject_init(struct subject *subject, int seed)
{
	*subject = (struct subject){ 0 };
	struct buffer bytes CLEANUP(buffer_deinit) = { 0 };
	struct random_events random CLEANUP(random_events_deinit);
	random_events_init(&random, seed, seed % 2 ? 1 : 1000);
	struct trace_header *header = &random.header;
	header->sources = SOURCE_ALL;
	header->sample_interval = seed % 3 ? header->sample_interval : 0;
	ASSERT_OK(catalog_add_string(&random.catalog,
				     "wall-time\ncycles\ninstructions\ncache-misses",
				     &header->counters));
	struct trace_writer *writer AUTO(trace_writer_destroy) = NULL;
	ASSERT_OK(trace_writer_create(header, &random.catalog, sink_into(&bytes), &writer));
	struct open_waits waits CLEANUP(open_waits_deinit) = { 0 };
	for (int index = 0; index < EVENTS; index++) {
		struct event event = random_event(&random);
		if (event_has(&event, IS_WAIT))
			ASSERT_OK(open_waits_apply(&waits, &event));
		if (event.kind == EVENT_COUNTERS) {
			/* So that entries and exits meet. */
			event.counters.call %= 2;
			event.label %= 2;
		}
		if (event.kind == EVENT_ALLOC && !subject->address)
			subject->address = event.block.address;
		subject->events_of_kind[event.kind]++;
		ASSERT_OK(trace_writer_add(writer, &event, 1));
	}
	subject->open_waits = waits.list.count;
	add_scanned_process(&random, writer, subject);
	ASSERT_OK(trace_writer_finish(writer, MAX(random.time, SECOND), "done"));
	subject->descriptor = file_with(&bytes, subject->path, sizeof(subject->path));
}

static void subject_deinit(struct subject *subject)
{
	close(subject->descriptor);
}

/* No report counts a warning, the records of a reading or a scan, or an ended wait twice. */
static size_t shown_events(const struct subject *subject)
{
	return EVENTS + SCANNED_BLOCKS - subject->events_of_kind[EVENT_NOTE] -
	       subject->events_of_kind[EVENT_REGION] - subject->events_of_kind[EVENT_SCAN] -
	       subject->events_of_kind[EVENT_WAITING] + subject->open_waits;
}

START_TEST(any_valid_trace_gives_a_report)
{
	struct subject subject CLEANUP(subject_deinit);
	subject_init(&subject, _i);
	for (const struct example *each = examples; each < examples + ARRAY_LENGTH(examples);
	     each++) {
		char *text AUTO_FREE = run(each->line, subject.path, false);
		assert_holds(each->line, text, each->phrase);

		char *json AUTO_FREE = run(each->line, subject.path, true);
		char key[32];
		snprintf(key, sizeof(key), "\"%s\": ", each->key);
		assert_holds(each->line, json, key);
		ck_assert_uint_eq(count_json_values(each->line, json),
				  starts_with(each->line, "replay") ? shown_events(&subject) : 1);
	}
}
END_TEST

START_TEST(reports_count_the_events_that_were_written)
{
	static const char *const names[] = {
		[EVENT_ALLOC] = "alloc", [EVENT_FREE] = "free", [EVENT_CPU_SAMPLE] = "cpu_sample"
	};

	struct subject subject CLEANUP(subject_deinit);
	subject_init(&subject, _i);
	char *info AUTO_FREE = run("info", subject.path, true);
	char *verdict AUTO_FREE = run("verify", subject.path, true);
	char text[64];
	snprintf(text, sizeof(text), "\"events\": %zu,", shown_events(&subject));
	assert_holds("verify", verdict, text);
	for (size_t kind = 0; kind < ARRAY_LENGTH(names); kind++) {
		if (!names[kind])
			continue;
		snprintf(text, sizeof(text), "\"%s\": %zu,", names[kind],
			 subject.events_of_kind[kind]);
		assert_holds("info", info, text);
		snprintf(text, sizeof(text), "replay --event %s", names[kind]);
		char *events AUTO_FREE = run(text, subject.path, true);
		ck_assert_uint_eq(count_json_values(text, events), subject.events_of_kind[kind]);
	}

	snprintf(text, sizeof(text), "replay --address %#" PRIx64, subject.address);
	char *history AUTO_FREE = run(text, subject.path, false);
	assert_holds(text, history, strrchr(text, ' ') + 1);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_valid_trace_gives_a_report, 0, SEEDS);
	tcase_add_loop_test(tests, reports_count_the_events_that_were_written, 0, SEEDS);
}
