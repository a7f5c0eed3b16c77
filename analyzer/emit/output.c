#include "analyzer/emit/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

#include "common/string_printf.h"

static bool goes_to_file(const struct options *options)
{
	return options->output && strcmp(options->output, "-") != 0;
}

static bool same_file(const struct stat *left, const struct stat *right)
{
	return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

static bool is_among(const text_list *inputs, const struct stat *output)
{
	VECTOR_FOR_EACH(path, inputs) {
		struct stat input;
		int failed = strcmp(*path, "-") ? stat(*path, &input) : fstat(STDIN_FILENO, &input);
		if (!failed && S_ISREG(input.st_mode) && same_file(&input, output))
			return true;
	}
	return false;
}

struct error *output_check(const struct options *options)
{
	if (!goes_to_file(options))
		return NULL;
	struct stat output;
	if (stat(options->output, &output) != 0) {
		char *copy AUTO_FREE = strdup(options->output);
		if (!copy)
			return error_no_memory();
		if (errno != ENOENT || access(dirname(copy), W_OK) != 0)
			return error_from_errno(errno, "cannot write %s", options->output);
		return NULL;
	}
	if (S_ISDIR(output.st_mode))
		return error_create("cannot write %s: it is a folder; give -o a file's name",
				    options->output);
	if (is_among(&options->files, &output))
		return error_create("%s is the trace being read: give -o another name",
				    options->output);
	if (is_among(&options->suppressions, &output))
		return error_create("%s holds the suppressions: give -o another name",
				    options->output);
	return NULL;
}

struct error *output_refuse_terminal(const struct options *options, const char *example)
{
	if (goes_to_file(options) || !isatty(STDOUT_FILENO))
		return NULL;
	return error_create("this output is not for a terminal: add -o %s", example);
}

static bool wants_colour(FILE *file)
{
	const char *refusal = getenv("NO_COLOR") ?: "";
	const char *terminal = getenv("TERM") ?: "dumb";
	return !*refusal && strcmp(terminal, "dumb") != 0 && isatty(fileno(file));
}

/* Leaves `file` NULL if the folder takes no new file. */
static struct error *open_temporary(struct output *output, mode_t mode)
{
	char *temporary AUTO_FREE = string_printf("%s.XXXXXX", output->name);
	if (!temporary)
		return error_no_memory();
	int descriptor AUTO_CLOSE = mkostemp(temporary, O_CLOEXEC);
	if (descriptor < 0)
		return NULL;
	output->temporary = TAKE(temporary);
	fchmod(descriptor, mode);
	output->file = fdopen(descriptor, "w");
	if (!output->file)
		return error_no_memory();
	take_descriptor(&descriptor);
	return NULL;
}

static struct error *open_in_place(struct output *output, bool private)
{
	int descriptor AUTO_CLOSE =
		open(output->name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, private ? 0600 : 0666);
	struct stat status;
	if (descriptor < 0 || fstat(descriptor, &status) != 0 ||
	    !(output->file = fdopen(descriptor, "w")))
		return error_from_errno(errno, "cannot write %s", output->name);
	if (private && S_ISREG(status.st_mode))
		fchmod(descriptor, 0600);
	take_descriptor(&descriptor);
	return NULL;
}

static struct error *open_file(struct output *output, bool private)
{
	/* A new report is written in place, so that one which streams can be followed. */
	struct stat existing;
	bool exists = lstat(output->name, &existing) == 0;
	if (exists ? S_ISREG(existing.st_mode) : private)
		TRY(open_temporary(output, private ? 0600 : existing.st_mode & 0777));
	return output->file ? NULL : open_in_place(output, private);
}

static struct error *open_output(struct output *output, const struct options *options, bool private)
{
	*output = (struct output){ .file = stdout, .name = "standard output" };
	if (goes_to_file(options)) {
		*output = (struct output){ .name = options->output };
		TRY(open_file(output, private));
	}
	__fsetlocking(output->file, FSETLOCKING_BYCALLER);
	output->colour = wants_colour(output->file);
	return NULL;
}

struct error *output_init(struct output *output, const struct options *options)
{
	return open_output(output, options, false);
}

struct error *output_init_private(struct output *output, const struct options *options)
{
	return open_output(output, options, true);
}

void output_deinit(struct output *output)
{
	if (output->file && output->file != stdout)
		fclose(output->file);
	output->file = NULL;
	if (output->temporary)
		unlink(output->temporary);
	free(TAKE(output->temporary));
}

struct error *output_finish(struct output *output)
{
	FILE *file = TAKE(output->file);
	bool failed = ferror(file);
	failed |= (file == stdout ? fflush(file) : fclose(file)) != 0;
	if (failed ? errno != EPIPE
		   : output->temporary && rename(output->temporary, output->name) != 0)
		return error_from_errno(errno, "cannot write %s", output->name);
	free(TAKE(output->temporary));
	return NULL;
}

void output_style(const struct output *output, enum style style)
{
	static const char *const codes[] = {
		[STYLE_PLAIN] = "0", [STYLE_BOLD] = "1",    [STYLE_FAINT] = "2",
		[STYLE_RED] = "31",  [STYLE_YELLOW] = "33", [STYLE_GREEN] = "32",
	};
	if (output->colour)
		fprintf(output->file, "\033[%sm", codes[style]);
}

bool output_shares_stderr(const struct output *output)
{
	struct stat report;
	struct stat messages;
	return fstat(fileno(output->file), &report) == 0 && fstat(STDERR_FILENO, &messages) == 0 &&
	       same_file(&report, &messages);
}
