/*
 * Gives the end-to-end tests the C writer and reader. Both commands write to standard output.
 *
 * - `generate SEED EVENTS FIRST LAST`: segments FIRST to LAST, of 0 to 3, of a seeded trace
 * - `describe FILE...`: all that whole files hold
 */
#include <inttypes.h>

#include "common/units.h"
#include "tests/unit/support/test_trace.h"

enum { SEGMENTS = 4 };

static struct error *generate(char **arguments, struct buffer *output)
{
	uint64_t seed;
	uint64_t events;
	uint64_t first;
	uint64_t last;
	TRY(parse_count(arguments[0], 0, UINT64_MAX, &seed));
	TRY(parse_count(arguments[1], 0, 1000000, &events));
	TRY(parse_count(arguments[2], 0, SEGMENTS - 1, &first));
	TRY(parse_count(arguments[3], first, SEGMENTS - 1, &last));

	struct test_trace trace CLEANUP(test_trace_deinit);
	test_trace_init(&trace, (struct test_trace_plan){ .seed = seed,
							  .resolution = seed % 2 ? 1000 : 1,
							  .segments = SEGMENTS,
							  .flushes = 2,
							  .events = events,
							  .checkpoints = true });
	size_t end = test_trace_segment(&trace, last + 1);
	const struct buffer *end_record = &trace.pieces.items[end].end_record;
	TRY(trace_write_signature(sink_into(output)));
	test_trace_copy(&trace, test_trace_segment(&trace, first), end, output);
	buffer_put(output, end_record->bytes, end_record->size);
	return NULL;
}

static struct error *describe(char **paths, int count, struct buffer *output)
{
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(trace_reader_open((const char *const *)paths, count, &reader));
	const struct catalog *catalog = trace_reader_catalog(reader);
	const struct trace_status *status = trace_reader_status(reader);
	describe_header(catalog, trace_reader_header(reader), output);
	TRY(describe_trace(reader, output));
	if (!trace_is_whole(status))
		return error_create("not whole: %s", status->first_damage);

	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++)
		describe_mapping(catalog, id, output);
	describe_late_fields(catalog, output);
	buffer_printf(output, "end %" PRIx64 " '", status->end_time);
	for (const char *reason = catalog_string(catalog, status->end_reason); *reason; reason++)
		buffer_printf(output, "%02x", (uint8_t)*reason);
	buffer_printf(output, "\n");
	return NULL;
}

static struct error *run(int count, char **arguments, struct buffer *output)
{
	if (count == 6 && strcmp(arguments[1], "generate") == 0)
		return generate(arguments + 2, output);
	if (count > 2 && strcmp(arguments[1], "describe") == 0)
		return describe(arguments + 2, count - 2, output);
	return error_create("give generate SEED EVENTS FIRST LAST, or describe FILE...");
}

int main(int count, char **arguments)
{
	struct buffer output CLEANUP(buffer_deinit) = { 0 };
	struct error *error AUTO_ERROR = run(count, arguments, &output) ?: buffer_check(&output);
	if (error) {
		fprintf(stderr, "trace_tool: %s\n", error_message(error));
		return 2;
	}
	return output.size && fwrite(output.bytes, output.size, 1, stdout) != 1;
}
