#include "analyzer/commands/options.h"

#include <string.h>

#include "analyzer/cli/option_values.h"
#include "analyzer/models/cost.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/symbols/debuginfo.h"
#include "analyzer/views/export/export.h"
#include "common/spelling.h"
#include "common/units.h"

#define VALUE(name, reader, field)                                                                 \
	.value_name = (name), .read = (reader), .member = offsetof(struct options, field)

static const struct option_row rows[OPTION_COUNT] = {
	[OPTION_FORMAT] = { "format", "what to write", VALUE("FORMAT", read_choice, format),
			    .choices = export_format_names },
	[OPTION_TABLE] = { "table", "which table of csv; by default events",
			   VALUE("TABLE", read_choice, table), .choices = csv_table_names },
	[OPTION_OF] = { "of", "what to measure; by default cpu if it was recorded, else leaked",
			VALUE("COST", read_choice, of), .choices = cost_names },
	[OPTION_SPACE] = { "space", "which memory; by default the first of heap, slab in the trace",
			   VALUE("SPACE", read_choice, space), .choices = space_names },
	[OPTION_OLDER_THAN] = { "older-than", "only blocks that have lived this long",
				VALUE("DURATION", read_duration, older_than) },
	[OPTION_OBJECTS] = { .name = "objects", .help = "list each block" },
	[OPTION_SUPPRESSIONS] = { "suppressions",
				  "leaks to leave out, as LeakSanitizer's leak: lines",
				  VALUE("FILE", read_another_text, suppressions) },
	[OPTION_NO_BUILTIN_SUPPRESSIONS] = { .name = "no-builtin-suppressions",
					     .help = "show the one-time blocks of libc and "
						     "libstdc++" },
	[OPTION_FAIL_OVER] = { "fail-over", "exit with status 1 if more than this leaked",
			       VALUE("SIZE", read_size, fail_over) },
	[OPTION_EVENT] = { "event", "only these kinds of event",
			   VALUE("KIND,...", read_choices, events), .choices = event_class_names },
	[OPTION_TID] = { "tid", "only these threads", VALUE("TID,...", read_ids, tids) },
	[OPTION_ADDRESS] = { "address", "only the blocks that ever held this address",
			     VALUE("HEX", read_address, address) },
	[OPTION_STACKS] = { .name = "stacks", .help = "show each event's stack" },
	[OPTION_SPEED] = { "speed", "pace the output: 1 is as recorded, 10 is ten times as fast",
			   VALUE("FACTOR", read_factor, speed) },
	[OPTION_STEP] = { "step", "the time from one point to the next",
			  VALUE("DURATION", read_duration, step) },
	[OPTION_REDACT] = { .name = "redact",
			    .help = "remove the host name, arguments, folders and kernel "
				    "addresses" },
	[OPTION_FROM] = { "from", "start at this time since the recording began, such as 1.5s",
			  VALUE("TIME", read_duration, from) },
	[OPTION_TO] = { "to", "stop at this time, such as 2min", VALUE("TIME", read_duration, to) },
	[OPTION_PID] = { "pid", "only these processes", VALUE("PID,...", read_ids, pids) },
	[OPTION_SYMBOLS] = { "symbols", "how much to look up in binaries and debug files",
			     VALUE("DETAIL", read_choice, symbols),
			     .choices = symbol_detail_names },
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
	[OPTION_OUTPUT] = { "output", "write to this file", VALUE("FILE", read_text, output),
			    .letter = 'o' },
	[OPTION_HELP] = { .name = "help", .help = "show this", .letter = 'h' },
};

void options_init(struct options *options)
{
	*options = (struct options){ .to = UINT64_MAX, .top = UINT64_MAX, .symbols = DETAIL_LINES };
}

void options_deinit(struct options *options)
{
	vector_deinit(&options->debug_folders);
	vector_deinit(&options->files);
	vector_deinit(&options->pids.ids);
	vector_deinit(&options->suppressions);
	vector_deinit(&options->tids.ids);
}

static bool is_taken(uint64_t taken, int id)
{
	return (taken | TAKEN_BY_ALL) >> id & 1;
}

/* Finds "--name", "--name=value", "-x" or "-xvalue". *value is NULL if none is attached. */
static struct error *find_row(const char *argument, const char *command, uint64_t taken, int *id,
			      const char **value)
{
	const char *start = argument + strspn(argument, "-");
	char *name AUTO_FREE = strndup(start, strcspn(start, "="));
	if (!name)
		return error_no_memory();

	struct spelling spelling = { .typed = name };
	for (*id = 0; *id < OPTION_COUNT; ++*id) {
		const struct option_row *row = &rows[*id];
		if (strcmp(row->name, name) == 0) {
			*value = start[strlen(name)] ? start + strlen(name) + 1 : NULL;
			return is_taken(taken, *id) ? NULL
						    : error_create("'reel %s' has no use for --%s: "
								   "see 'reel %s --help'",
								   command, name, command);
		}
		if (is_taken(taken, *id))
			spelling_offer(&spelling, row->name);
	}
	for (*id = 0; *id < OPTION_COUNT; ++*id) {
		*value = argument[2] ? argument + 2 : NULL;
		if (rows[*id].letter == argument[1] && is_taken(taken, *id))
			return NULL;
	}
	if (spelling.best)
		return error_create("unknown option '%s': did you mean --%s?", argument,
				    spelling.best);
	return error_create("unknown option '%s': see 'reel %s --help'", argument, command);
}

static struct error *check_combination(const struct options *options)
{
	if (options->from > options->to)
		return error_create("--from %s is after --to %s: swap them",
				    format_duration(options->from).text,
				    format_duration(options->to).text);

	uint64_t unused = options->of == COST_CPU ? TAKES(SPACE) : 0;
	if (options->of != COST_LEAKED)
		unused |= TAKES(SUPPRESSIONS) | TAKES(NO_BUILTIN_SUPPRESSIONS);
	if (option_given(options, OPTION_OF) && options->given & unused)
		return error_create("--of %s has no use for --%s: leave it out",
				    cost_names[options->of],
				    rows[__builtin_ctzll(options->given & unused)].name);
	return NULL;
}

struct error *options_parse(struct options *options, const char *command, uint64_t taken,
			    char *const *arguments)
{
	bool only_files = false;
	for (const char *argument; (argument = *arguments++);) {
		if (only_files || argument[0] != '-' || !argument[1]) {
			TRY(VECTOR_PUSH(&options->files, argument));
			continue;
		}
		if (strcmp(argument, "--") == 0) {
			only_files = true;
			continue;
		}

		int id = 0;
		const char *value = NULL;
		TRY(find_row(argument, command, taken, &id, &value));
		const struct option_row *row = &rows[id];
		options->given |= UINT64_C(1) << id;
		if (!row->read && value)
			return error_create("--%s takes no value", row->name);
		if (!row->read)
			continue;
		if (!value && !(value = *arguments++))
			return error_create("%s needs a value: --%s %s", argument, row->name,
					    row->value_name);
		struct error *error = row->read(row, value, (char *)options + row->member);
		if (error)
			return error_wrap(error, "--%s", row->name);
	}
	return check_combination(options);
}

void options_write_help(uint64_t taken, FILE *file)
{
	enum { HELP_COLUMN = 29, LINE_WIDTH = 92 };
	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_row *row = &rows[id];
		if (!is_taken(taken, id))
			continue;
		int width =
			row->letter ? fprintf(file, "  -%c, ", row->letter) : fprintf(file, "  ");
		width += fprintf(file, "--%s %s", row->name, row->value_name ?: "");
		fprintf(file, "%*s%s", MAX(HELP_COLUMN - width, 1), "", row->help);

		width = LINE_WIDTH;
		for (const char *const *choice = row->choices; choice && *choice; choice++) {
			if (width + strlen(*choice) >= LINE_WIDTH)
				width = fprintf(file, "\n%*s", HELP_COLUMN, "");
			width += fprintf(file, "%s%s%s", choice == row->choices ? "(" : " ",
					 *choice, choice[1] ? "," : ")");
		}
		putc('\n', file);
	}
}

const char *option_name(enum option_id id)
{
	return rows[id].name;
}

size_t options_row_limit(const struct options *options, size_t count, size_t text_default)
{
	bool limited = !option_given(options, OPTION_TOP) && !option_given(options, OPTION_JSON);
	return MIN(count, limited ? text_default : options->top);
}

bool id_list_has(const struct id_list *list, uint32_t id)
{
	VECTOR_FOR_EACH(listed, &list->ids) {
		if (*listed == id)
			return true;
	}
	return false;
}
