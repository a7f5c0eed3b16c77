/* Every command on seeded traces full of extreme values, which the sanitizers' build makes a hard
 * test. */
#include <string.h>
#include <sys/mman.h>

#include "analyzer/cli/command_line.h"
#include "common/units.h"
#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

enum { SEEDS = 6, EVENTS = 1500, MAX_WORDS = 12 };

static const char *const command_lines[] = {
	"info",
	"verify",
	"leaks --objects",
	"leaks --space mmap",
	"leaks --space slab --objects",
	"leaks --space page --from 1us",
	"top --of cpu",
	"top --of peak",
	"top --of temporary",
	"folded --of cpu",
	"folded --of allocated --space slab",
	"counters",
	"replay --stacks",
	"replay --address 0x1000",
	"timeline",
	"timeline --of temporary --to 1s",
	"diff FILE --of cpu",
	"diff FILE --of allocations",
};

static int file_with(const struct buffer *bytes, char *path, size_t size)
{
	int descriptor = memfd_create("test", 0);
	ck_assert_int_ge(descriptor, 0);
	ck_assert_int_eq(write(descriptor, bytes->bytes, bytes->size), bytes->size);
	snprintf(path, size, "/proc/self/fd/%d", descriptor);
	return descriptor;
}

static void run_and_check(const char *line, char *trace, bool json)
{
	char path[32];
	int output AUTO_CLOSE =
		file_with(&(struct buffer){ .bytes = (uint8_t *)path }, path, sizeof(path));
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

	/* Warnings go with the report. A sanitizer's go to the descriptor, and so still show. */
	FILE *messages = stderr;
	stderr = fopen(path, "a");
	int status = command_line_run(count, arguments);
	fclose(stderr);
	stderr = messages;

	char text[4096] = "";
	ck_assert_int_ge(pread(output, text, sizeof(text) - 1, 0), 0);
	ck_assert_msg(status == STATUS_OK, "reel %s: %.300s", line, text);
	for (ssize_t size; (size = read(output, text, sizeof(text))) > 0;) {
		for (ssize_t at = 0; at < size; at++) {
			if ((uint8_t)text[at] < ' ' && text[at] != '\n')
				ck_abort_msg("reel %s wrote the control code %d", line, text[at]);
		}
	}
}

static void write_random_trace(int seed, struct buffer *bytes)
{
	struct random_events random CLEANUP(random_events_deinit);
	random_events_init(&random, seed, seed % 2 ? 1 : 1000);
	struct trace_header *header = &random.header;
	header->sources = SOURCE_ALL;
	header->sample_interval = seed % 3 ? header->sample_interval : 0;
	ASSERT_OK(catalog_add_string(&random.catalog,
				     "wall-time\ncycles\ninstructions\ncache-misses",
				     &header->counters));
	struct trace_writer *writer AUTO(trace_writer_destroy) = NULL;
	ASSERT_OK(trace_writer_create(header, &random.catalog, sink_into(bytes), &writer));
	for (int index = 0; index < EVENTS; index++) {
		struct event event = random_event(&random);
		if (event.kind == EVENT_COUNTERS) {
			/* So that entries and exits meet. */
			event.counters.call %= 2;
			event.label %= 2;
		}
		ASSERT_OK(trace_writer_add(writer, &event, 1));
	}
	ASSERT_OK(trace_writer_finish(writer, MAX(random.time, SECOND), "done"));
}

START_TEST(any_valid_trace_gives_a_report)
{
	struct buffer bytes CLEANUP(buffer_deinit) = { 0 };
	write_random_trace(_i, &bytes);
	char path[32];
	int descriptor = file_with(&bytes, path, sizeof(path));
	for (size_t index = 0; index < 2 * ARRAY_LENGTH(command_lines); index++)
		run_and_check(command_lines[index / 2], path, index % 2);
	close(descriptor);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_valid_trace_gives_a_report, 0, SEEDS);
}
