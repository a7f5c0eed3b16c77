#include "analyzer/commands/options.h"

#include <assert.h>
#include <string.h>

#include "analyzer/models/cost.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/symbols/debuginfo.h"
#include "common/option_values.h"
#include "common/units.h"

#define VALUE(name, reader, field)                                                                 \
	.value_name = (name), .read = (reader), .member = offsetof(struct options, field)

static_assert((int)OPTION_COUNT <= OPTION_MAX_ROWS, "a set of options is one 64-bit word");

static const char *grouping_name(unsigned index)
{
	return index == GROUP_BY_FINDING ? "finding" : index == GROUP_BY_SITE ? "site" : NULL;
}

static const char *failure_name(unsigned index)
{
	return index == FAIL_ON_LOST ? "lost" : index == FAIL_ON_GROWING ? "growing" : NULL;
}

static struct error *read_interval(const struct option_row *row, const char *text, void *member)
{
	return read_duration(row, text ?: "2s", member);
}

static const struct option_row rows[OPTION_COUNT] = {
	[OPTION_MERGE] = { .name = "merge",
			   .help = "read many recordings, or folders of them, as one fleet" },
	[OPTION_FORMAT] = { "format", "what to write", VALUE("FORMAT", read_choice, format),
			    .choice = export_format_name },
	[OPTION_TABLE] = { "table",
			   "csv's table, by default events; parquet has events only with this",
			   VALUE("TABLE", read_choice, table), .choice = csv_table_name },
	[OPTION_OF] = { "of",
			"what to measure; by default the first of cpu, off-cpu, leaked in the "
			"trace",
			VALUE("COST", read_choice, of), .choice = cost_name },
	[OPTION_SPACE] = { "space", "which memory; by default the first of heap, slab in the trace",
			   VALUE("SPACE", read_choice, space), .choice = space_name },
	[OPTION_OLDER_THAN] = { "older-than", "only blocks that have lived this long",
				VALUE("DURATION", read_duration, older_than) },
	[OPTION_GROUP_BY] = { "group-by", "what the text lists; by default findings",
			      VALUE("UNIT", read_choice, group_by), .choice = grouping_name },
	[OPTION_WRAPPER] = { "wrapper",
			     "more frames for findings and waits to pass over; repeatable",
			     VALUE("PATTERN", read_another_text, wrappers) },
	[OPTION_OBJECTS] = { .name = "objects", .help = "list each block" },
	[OPTION_WATCH] = { "watch", "follow a recording that goes on; by default every 2s",
			   VALUE("[=INTERVAL]", read_interval, watch), .least = "100ms",
			   .most = "24h" },
	[OPTION_SUPPRESSIONS] = { "suppressions",
				  "leaks to leave out, as LeakSanitizer's leak: lines",
				  VALUE("FILE", read_another_text, suppressions) },
	[OPTION_NO_BUILTIN_SUPPRESSIONS] = { .name = "no-builtin-suppressions",
					     .help = "show the runtime's blocks, and what the "
						     "program suppresses" },
	[OPTION_FAIL_OVER] = { "fail-over",
			       "exit with status 1 if more than this leaked, or was added",
			       VALUE("SIZE", read_size, fail_over) },
	[OPTION_FAIL_ON] = { "fail-on", "exit with status 1 if there is such a finding",
			     VALUE("KIND,...", read_choices, fail_on), .choice = failure_name },
	[OPTION_BASELINE] = { "baseline", "fail only for what this earlier trace lacks",
			      VALUE("TRACE", read_file_name, baseline) },
	[OPTION_WRITE_SUPPRESSIONS] = { "write-suppressions",
					"write a suppression for each finding",
					VALUE("FILE", read_file_name, written_suppressions) },
	[OPTION_EVENT] = { "event", "only these kinds of event",
			   VALUE("KIND,...", read_choices, events), .choice = listed_kind_name },
	[OPTION_TID] = { "tid", "only these threads", VALUE("TID,...", read_ids, tids) },
	[OPTION_FOCUS] = { "focus",
			   "only samples and waits in such a function or thread; repeatable",
			   VALUE("PATTERN", read_another_text, focus) },
	[OPTION_IGNORE] = { "ignore",
			    "none in such a function or thread, as an idle pool; repeatable",
			    VALUE("PATTERN", read_another_text, ignore) },
	[OPTION_ADDRESS] = { "address", "only the blocks that ever held this address",
			     VALUE("HEX", read_address, address) },
	[OPTION_STACKS] = { .name = "stacks", .help = "show whole stacks" },
	[OPTION_SPEED] = { "speed", "pace the output: 1 is as recorded, 10 is ten times as fast",
			   VALUE("FACTOR", read_factor, speed) },
	[OPTION_STEP] = { "step", "the time from one point to the next",
			  VALUE("DURATION", read_duration, step) },
	[OPTION_REDACT] = { .name = "redact",
			    .help = "remove the host name, arguments, folders and kernel "
				    "addresses" },
	[OPTION_INDEX] = { .name = "index",
			   .help = "add checkpoints, which make a late window quick to read" },
	[OPTION_FROM] = { "from", "start at this time since the recording began, such as 1.5s",
			  VALUE("TIME", read_duration, from) },
	[OPTION_TO] = { "to", "stop at this time, such as 2min", VALUE("TIME", read_duration, to) },
	[OPTION_PID] = { "pid", "only these processes", VALUE("PID,...", read_ids, pids) },
	[OPTION_COMMAND] = { "command", "only the processes of this program",
			     VALUE("NAME", read_file_name, command) },
	[OPTION_SYMBOLS] = { "symbols", "how much to look up in binaries and debug files",
			     VALUE("DETAIL", read_choice, symbols), .choice = symbol_detail_name },
	[OPTION_DEBUG_DIR] = { "debug-dir", "look for debug files below this folder; repeatable",
			       VALUE("FOLDER", read_another_path, debug_folders) },
	[OPTION_SYSROOT] = { "sysroot", "a copy of the recorded machine's or container's files",
			     VALUE("FOLDER", read_folder, sysroot) },
	[OPTION_TOP] = { "top", "list this many rows", VALUE("N", read_positive, top) },
	[OPTION_JSON] = { .name = "json", .help = "write JSON" },
	[OPTION_CSV] = { .name = "csv", .help = "write CSV" },
	[OPTION_FLAME] = { .name = "flame", .help = "write a differential flame graph, as SVG" },
	[OPTION_MAX_MEMORY] = { "max-memory", "stop rather than take more; by default up to 4GiB",
				VALUE("SIZE", read_size, max_memory) },
	[OPTION_OUTPUT] = { "output", "write to this file", VALUE("FILE", read_file_name, output),
			    .letter = 'o' },
	[OPTION_HELP] = { .name = "help", .help = "show this", .letter = 'h' },
};

void options_init(struct options *options)
{
	*options = (struct options){ .to = UINT64_MAX, .symbols = DETAIL_LINES };
}

void options_deinit(struct options *options)
{
	vector_deinit(&options->debug_folders);
	vector_deinit(&options->files);
	vector_deinit(&options->focus);
	vector_deinit(&options->ignore);
	vector_deinit(&options->pids);
	vector_deinit(&options->suppressions);
	vector_deinit(&options->tids);
	vector_deinit(&options->wrappers);
}

static struct option_table table_of(const char *program, uint64_t taken)
{
	return (struct option_table){ program, rows, OPTION_COUNT,
				      .refused = ~(taken | TAKEN_BY_ALL), .any_dashes = true };
}

static struct error *check_conflicts(const struct options *options)
{
	static const struct {
		enum option_id option;
		uint64_t others;
		const char *reason;
	} conflicts[] = {
		{ OPTION_WATCH, TAKES(TO), "a window that has an end does not change" },
		{ OPTION_WATCH,
		  TAKES(FAIL_ON) | TAKES(FAIL_OVER) | TAKES(BASELINE) | TAKES(WRITE_SUPPRESSIONS),
		  "the gate judges a finished trace" },
		{ OPTION_WATCH, TAKES(OUTPUT), "it writes to the terminal, or to what > names" },
		{ OPTION_MERGE, TAKES(PID) | TAKES(TID),
		  "each host has its own ids: choose with --command" },
		{ OPTION_MERGE, TAKES(WATCH), "that follows one recording" },
		{ OPTION_MERGE, TAKES(OBJECTS), "addresses belong to one recording" },
		{ OPTION_MERGE, TAKES(BASELINE),
		  "one trace is no measure for many: use --write-suppressions and --suppressions" },
		{ OPTION_MERGE, TAKES(REDACT),
		  "it names the hosts: merge copies from 'reel cut --redact'" },
	};
	for (size_t index = 0; index < ARRAY_LENGTH(conflicts); index++) {
		uint64_t given = options->given & conflicts[index].others;
		if (given && option_given(options, conflicts[index].option))
			return error_create("--%s cannot go with --%s, since %s",
					    rows[conflicts[index].option].name,
					    rows[__builtin_ctzll(given)].name,
					    conflicts[index].reason);
	}
	return NULL;
}

static struct error *check_combination(const struct options *options)
{
	TRY(check_conflicts(options));
	if (options->from > options->to)
		return error_create("--from %s is after --to %s: swap them",
				    format_duration(options->from).text,
				    format_duration(options->to).text);

	if (option_given(options, OPTION_STEP) && !options->step)
		return error_create("--step must be above 0: write it like 100ms");

	uint64_t unused = cost_rows[options->of].is_memory ? TAKES_FILTER : TAKES(SPACE);
	if (!cost_is_of_leaks(options->of))
		unused |= TAKES(SUPPRESSIONS) | TAKES(NO_BUILTIN_SUPPRESSIONS);
	if (!cost_is_of_leaks(options->of) && !cost_has_waits(options->of))
		unused |= TAKES(WRAPPER);
	if (!cost_rows[options->of].is_memory || cost_rows[options->of].unit != UNIT_BYTES)
		unused |= TAKES(FAIL_OVER);
	if (option_given(options, OPTION_OF) && options->given & unused)
		return error_create("--of %s has no use for --%s: leave it out",
				    cost_name(options->of),
				    rows[__builtin_ctzll(options->given & unused)].name);
	return NULL;
}

struct error *options_parse(struct options *options, const char *command, uint64_t taken,
			    char *const *arguments)
{
	char program[32];
	snprintf(program, sizeof(program), "reel %s", command);
	struct option_table table = table_of(program, taken);
	for (bool only_files = false; *arguments;) {
		if (!only_files && is_option(*arguments)) {
			TRY(option_parse(&table, &arguments, options, &options->given));
			continue;
		}
		const char *word = *arguments++;
		if (!only_files && strcmp(word, "--") == 0)
			only_files = true;
		else
			TRY(VECTOR_PUSH(&options->files, word));
	}
	return check_combination(options);
}

void options_print_help(uint64_t taken)
{
	struct option_table table = table_of("reel", taken);
	option_print_help(&table);
}

const char *option_name(enum option_id id)
{
	return rows[id].name;
}
