#include "analyzer/cli/command_line.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>

#include "analyzer/cli/memory_cap.h"
#include "analyzer/emit/output.h"
#include "analyzer/emit/text.h"
#include "analyzer/symbols/debuginfo.h"
#include "common/shell_word.h"
#include "common/spelling.h"
#include "common/string_printf.h"

/* Each row is a `const struct command NAME_command`. This is the order of --help. */
/* clang-format off */
#define COMMANDS(ROW) \
	ROW(info) \
	ROW(verify) \
	ROW(leaks) \
	ROW(holders) \
	ROW(memory) \
	ROW(top) \
	ROW(folded) \
	ROW(flame) \
	ROW(counters) \
	ROW(replay) \
	ROW(timeline) \
	ROW(diff) \
	ROW(report) \
	ROW(export) \
	ROW(cut) \
	ROW(symbolize) \
	/* end */
/* clang-format on */

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

#define POINT_AT_COMMAND(name) &name##_command,
static const struct command *const commands[] = { COMMANDS(POINT_AT_COMMAND) };

#define RECORDER "reel-record"

static void write_overview(FILE *file)
{
	fputs("Reel answers questions about a recorded trace of memory and CPU use.\n\n"
	      "Usage: reel COMMAND FILE [OPTIONS]\n\n"
	      "Commands:\n"
	      "  record     make a trace (runs " RECORDER ")\n",
	      file);
	for (size_t index = 0; index < ARRAY_LENGTH(commands); index++)
		fprintf(file, "  %-10s %s\n", commands[index]->name, commands[index]->summary);
	fputs("\nExamples:\n"
	      "  reel record -- ./server\n"
	      "  reel leaks trace.reel\n"
	      "  reel top trace.reel --of allocated --from 10s\n\n"
	      "'reel COMMAND --help' lists a command's options.\n",
	      file);
}

static void write_help(const struct command *command)
{
	printf("reel %s: %s\n\nUsage: reel %s %s [OPTIONS]\n\n", command->name, command->summary,
	       command->name, command->compares ? "BEFORE AFTER" : "FILE...");
	printf("A trace named - is read from standard input.%s\n\nOptions:\n",
	       command->compares ? "" : " The files of one recording are read together.");
	options_print_help(command->options);
	printf("\nExamples:\n%s", command->examples);
}

/* Prefers the recorder that was built or installed beside this program. */
static struct error *run_recorder(char **arguments)
{
	arguments[0] = RECORDER;
	char *self AUTO_FREE = realpath("/proc/self/exe", NULL);
	char *sibling AUTO_FREE = self ? string_printf("%s/" RECORDER, dirname(self)) : NULL;
	if (sibling)
		execv(sibling, arguments);
	execvp(RECORDER, arguments);
	if (errno == ENOENT)
		return error_create(RECORDER " is neither beside reel nor on the PATH: install it");
	return error_from_errno(errno, "cannot run " RECORDER);
}

static struct error *find_command(const char *name, const struct command **command)
{
	struct spelling spelling = { .typed = name };
	spelling_offer(&spelling, "record");
	for (size_t index = 0; index < ARRAY_LENGTH(commands); index++) {
		*command = commands[index];
		if (strcmp(name, (*command)->name) == 0)
			return NULL;
		spelling_offer(&spelling, (*command)->name);
	}
	if (spelling.best)
		return error_create("unknown command '%s': did you mean '%s'?", name,
				    spelling.best);
	if (access(name, F_OK) == 0) {
		struct buffer file CLEANUP(buffer_deinit) = { 0 };
		shell_word_put(&file, name);
		TRY(buffer_check(&file));
		return error_create("the command comes first; try: reel info %s",
				    (const char *)file.bytes);
	}
	return error_create("unknown command '%s': 'reel --help' lists them", name);
}

static struct error *check_files(const struct command *command, const text_list *files)
{
	if (command->compares && files->count != 2)
		return error_create("'reel %s' compares two traces: reel %s BEFORE AFTER",
				    command->name, command->name);
	if (!files->count)
		return error_create("name the trace to read: reel %s FILE", command->name);
	if (command->compares && !strcmp(files->items[0], "-") && !strcmp(files->items[1], "-"))
		return error_create("standard input can be only one of the two traces");
	return NULL;
}

static struct error *check_output(const struct options *options, const char *output,
				  const char *option)
{
	if (options->baseline && output_would_overwrite(output, options->baseline))
		return error_create("%s is the baseline: give %s another name", output, option);
	VECTOR_FOR_EACH(input, &options->files) {
		if (output_would_overwrite(output, *input))
			return error_create("%s is the trace being read: give %s another name",
					    output, option);
	}
	VECTOR_FOR_EACH(input, &options->suppressions) {
		if (output_would_overwrite(output, *input))
			return error_create("%s holds the suppressions: give %s another name",
					    output, option);
	}
	return output_check(output);
}

static struct error *check_written_suppressions(const struct options *options)
{
	const char *path = options->written_suppressions;
	const char *report = options->output ?: "-";
	if (strcmp(path, report) == 0 ||
	    (strcmp(report, "-") != 0 && output_would_overwrite(path, report)))
		return error_create(
			"the report goes there too: give --write-suppressions a file of its own");
	return check_output(options, path, "--write-suppressions");
}

static struct error *dispatch(char **arguments, struct invocation *invocation)
{
	const char *name = arguments[0];
	bool wants_help = !strcmp(name, "help") || !strcmp(name, "--help") || !strcmp(name, "-h");
	if (wants_help && !arguments[1]) {
		write_overview(stdout);
		return NULL;
	}
	if (!strcmp(name, "--version") || !strcmp(name, "version")) {
		puts("reel " REEL_VERSION);
		return NULL;
	}
	name = wants_help ? arguments[1] : name;
	if (strcmp(name, "record") == 0)
		return run_recorder(wants_help ? (char *[]){ NULL, "--help", NULL } : arguments);

	const struct command *command;
	struct options *options = &invocation->options;
	TRY(find_command(name, &command));
	if (!wants_help)
		TRY(options_parse(options, command->name, command->options, arguments + 1));
	if (wants_help || option_given(options, OPTION_HELP)) {
		write_help(command);
		return NULL;
	}

	TRY(check_files(command, &options->files));
	if (!command->writes_folder || !command->writes_folder(options))
		TRY(check_output(options, options->output, "-o"));
	if (options->written_suppressions)
		TRY(check_written_suppressions(options));
	/*
	 * Lines are still looked up for suppressions, which can name a source file or an inlined
	 * function, and for growth, which is judged on findings.
	 */
	if (command->shows_no_lines && !option_given(options, OPTION_SYMBOLS) &&
	    !option_given(options, OPTION_SUPPRESSIONS) && options->of != COST_GROWING)
		options->symbols = DETAIL_NAMES;

	/*
	 * With SIGPIPE ignored, `reel ... | head` ends quietly and with the command's own status.
	 */
	signal(SIGPIPE, SIG_IGN);
	uint64_t cap = memory_cap_set(options);
	return memory_cap_explain(command_run(command, invocation), cap);
}

int command_line_run(int count, char **arguments)
{
	if (count < 2) {
		write_overview(stderr);
		return STATUS_BAD_INPUT;
	}
	/* A message is written in pieces, and line buffering makes it arrive whole. */
	setvbuf(stderr, NULL, _IOLBF, 0);

	struct invocation invocation = { .status = STATUS_OK };
	options_init(&invocation.options);
	struct error *error AUTO_ERROR = dispatch(arguments + 1, &invocation);
	options_deinit(&invocation.options);
	if (error)
		text_line(stderr, "reel: %s", error_message(error));
	return error ? STATUS_BAD_INPUT : (int)invocation.status;
}
